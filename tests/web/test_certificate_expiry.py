"""A PLC's certificate that ends soon is shown wherever a user would look."""

import asyncio
import json

from click.testing import CliRunner

from opcua_onnx.cli import main
from tests.support.browser import browser_page
from tests.support.plcs import link
from tests.support.secured import party, put, trust
from tests.ua.links.test_security import INPUTS, secure_plc


async def test_the_log_the_commands_the_page_and_the_metrics_tell_of_it(site, plc, doubler, tmp_path, caplog):
    ca = party("plant-ca", ca=True)
    pinned, issued = party("<b>panel", days=(-9, 20)), party("plc", ca, days=(-9, 10))
    secure_plc(plc, tmp_path, issued, "Sign")
    trust(tmp_path / "data", pinned), trust(tmp_path / "data", ca)
    put(tmp_path / "data", "issuers/ca.crl", ca.revocation_list())
    settings = link(plc, INPUTS, security={"mode": "Sign"}, endpoint=f"opc.tcp://localhost:{plc.port}")
    served = await site({"M": doubler()}, plcs={"P": settings})
    await served.wait_for("Plcs.P.Connected", True)

    def told(text):
        return [text.count(f"({who.thumbprint}) expires on") for who in (pinned, issued)]

    async def run(*command):
        result = await asyncio.to_thread(CliRunner().invoke, main, [*command, "-c", str(served.config_path)])
        assert result.exit_code == 0, result.output
        return result.stdout

    assert told(caplog.text) == [1, 1]
    metrics = await (await served.get("metrics")).text()
    ends = {line.split('"')[3]: float(line.split()[-1]) for line in metrics.splitlines() if "thumbprint=" in line}
    assert ends[issued.thumbprint] == issued.certificate.not_valid_after_utc.timestamp()
    assert len(ends) == 4  # with our own and the CA's
    async with browser_page() as page:
        await page.goto(served.page_url)
        await page.get_by_text("A certificate needs renewing").first.wait_for()
        assert told(await page.locator("#summary").inner_text()) == [1, 1]
        assert "<b" in await page.locator("#summary").inner_text()
    assert told(await run("check")) == told(await run("cert", "list")) == [1, 0]
    assert told(str(json.loads(await run("check", "--connect", "--json"))["warnings"])) == [1, 1]
