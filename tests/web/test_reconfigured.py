"""The metrics, and so the page, after a ReloadConfiguration."""

import aiohttp
import yaml

from tests.support.plcs import link
from tests.support.servers import free_port


async def test_models_and_links_come_and_go(serve, plc, doubler):
    port = free_port()
    web = {"web": {"listen": f"127.0.0.1:{port}"}}
    served = await serve({"Old": doubler()}, server=web, plcs={"Before": link(plc, ["Old.Inputs.A"])})
    document = yaml.safe_load(served.config_path.read_text())
    document |= {"models": {"New": doubler()}, "plcs": {"After": link(plc, ["New.Inputs.A"])}}
    served.config_path.write_text(yaml.safe_dump(document))

    assert (await served.call("Models.ReloadConfiguration"))[0] == "Good"

    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as response:
        text = await response.text()
    assert [f'"{name}"' in text for name in ("Old", "Before", "New", "After")] == [False, False, True, True]
