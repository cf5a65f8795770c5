"""The water works of examples/, as docs/fleets.md runs it."""

import asyncio
import re
import runpy
import shutil
from pathlib import Path

from opcua_onnx.app import serving
from opcua_onnx.config.loader import load_config
from tests.support.servers import free_port, run_command
from tests.support.waiting import until

EXAMPLES = Path(__file__).parents[2] / "examples"


async def test_pump_41_is_one_more_row_and_a_reload(tmp_path):
    for name in ("waterworks", "models"):
        shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("data"))
    path, table = tmp_path / "waterworks/config.yaml", tmp_path / "waterworks/pumps.csv"
    plcs, text = runpy.run_path(str(path.with_name("plcs.py"))), path.read_text()
    assert len(text.splitlines()) < 60
    ports = {str(port): free_port() for port in (*plcs["PORTS"], 4840, 8080)}
    path.write_text(re.sub("|".join(ports), lambda port: str(ports[port[0]]), text))

    async with plcs["simulating"](list(ports.values())[:4]) as pumps, serving(load_config(path)) as app:
        forty, worse = [pumps[number]["Quality"] for number in range(1, 41)], []
        await until(lambda: all(tag.value == 192 for tag in forty))
        runners = dict(app.plant.runners)
        for tag in forty + [runner.publisher.quality for runner in runners.values()]:
            tag.watch(lambda tag=tag: tag.value == 192 or worse.append(tag.value))

        table.write_text(table.read_text() + "41,Intake\n")
        result = await asyncio.to_thread(run_command, "reload", "-c", path)

        assert (result.returncode, result.stdout) == (0, "Added: Pump41.\n40 models unchanged.\n")
        await until(lambda: pumps[41]["Quality"].value == 192)
        assert not worse
        assert runners.items() < app.plant.runners.items()
        assert [link.reconnect_count.value for link in app.links] == [0] * 4

        pumps[3]["Running"].value = False
        await until(lambda: runners["Pump3"].publisher.error_code.value == 13 and not pumps[3]["Quality"].value)
