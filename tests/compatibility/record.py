"""`python -m tests.compatibility.record NAME` has this code write releases/NAME: a site, and its surface."""

import asyncio
import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from asyncua import ua

from opcua_onnx.app import serving
from opcua_onnx.config.loader import load_config
from tests.backends.remote.stand_in import StandIn
from tests.compatibility.sites import RELEASES, Site, serving_copy
from tests.compatibility.surface import command, surface
from tests.support import graphs
from tests.support.secured import PASSWORD, ROLES, login, party, put
from tests.support.servers import free_port, write_config

DAYS = (-3650, 36500)  # the certificates must outlast the project


def configure(folder, remote):
    graphs.times(folder / "pump.onnx", 2)
    graphs.times(folder / "press.onnx", 5)
    graphs.times(folder / "window.onnx", shape="3, 2")
    window = {"type": "timeSeries", "size": 3, "dataPoints": [{"name": "P", "unit": "bar", "range": [0, 9]}, "T"]}
    outputs = [{"name": "Force", "index": 0, "unit": "kN"}, {"name": "High", "index": 1, "above": 1}, {"name": "All"}]
    models = {
        "Pump": graphs.pair("pump.onnx"),
        "Press": {"file": "window.onnx", "inputs": [window], "outputs": outputs},
        "Linked": graphs.pair("press.onnx"),
        "Remote": remote.model(),
    }
    url = f"opc.tcp://127.0.0.1:{free_port()}"
    security = {"modes": ["None", "SignAndEncrypt"], "anonymous": "observer"}
    server = {"endpoint": url, "security": security, "web": {"listen": f"127.0.0.1:{free_port()}"}}
    server["history"] = {"keep": "366d"}
    # The server stands in for its own PLC.
    line = {"endpoint": url, "security": {"mode": "None"}, "read": {"Linked.Inputs.A": "ns=3;s=Pump.RunCount"}}
    write_config(folder, models, server, plcs={"Line": line})
    return Site(folder)


async def add_users_and_certificates(site):
    """clients/ keeps what each application would present."""
    authority = party("authority", ca=True, days=DAYS)
    clients = {name: party(name, days=DAYS) for name in ("trusted", "unknown")}
    clients |= {name: party(name, authority, days=DAYS) for name in ("issued", "revoked")}
    (site.folder / "clients").mkdir()
    for name, client in (clients | {"authority": authority}).items():
        (site.folder / "clients" / f"{name}.der").write_bytes(client.der)
    put(site.data, "issuers/authority.crl", authority.revocation_list(clients["revoked"]))
    commands = [("user", "add", role, "--role", role, "--password-stdin") for role in ROLES]
    commands += [("cert", "trust", site.folder / "clients" / f"{name}.der") for name in ("trusted", "authority")]
    for arguments in commands:
        result = await command(*arguments, "-c", site.config, input=PASSWORD)
        assert result.exit_code == 0, result.output


async def operate(site):
    """Leaves a refused certificate, a log and a history. Pump multiplies by 2, 3, 4 and, rolled back, 3."""
    async with serving(load_config(site.config)), login(site.url) as engineer:
        with contextlib.suppress(ua.UaError, ConnectionError):
            async with login(site.url, who=party("unknown", days=DAYS)):
                raise AssertionError("an unknown certificate was admitted")
        await engineer.wait_for("Remote.ErrorCode", 1)
        await engineer.write({"Pump.SampleCount": 3})
        for value in (1.5, 2.5, 3.5):
            await engineer.cycle("Pump", A=value, B=-value)
        await engineer.wait_for("Pump.SampleCount", 0)
        for factor in (3, 4):
            graphs.times(site.folder / "pump.onnx", factor)
            assert (await engineer.call("Pump.Reload"))[0] == "Good"
        assert (await engineer.call("Pump.Rollback"))[0] == "Good"


async def record(release, scratch):
    remote = StandIn()
    site = configure(scratch / "written", remote)
    site.add_keys()
    keys = [file for file in site.data.rglob("*") if file.is_file()]
    await add_users_and_certificates(site)
    remote.start()
    await operate(site)
    remote.stop()
    for file in (*keys, site.data / "pki/web.pem"):
        file.unlink(missing_ok=True)
    shutil.copytree(site.folder, release)
    async with serving_copy(release, scratch / "opened") as copy, login(copy.url) as engineer:
        lines = await surface(copy, engineer)
    (release / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(RELEASES / sys.argv[1], Path(folder)))
