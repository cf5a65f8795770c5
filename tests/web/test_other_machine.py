"""A server and its clients in two network namespaces that the test makes, joined by a cable and to nothing else.

Run as a module, this file is the client's side.
"""

import asyncio
import contextlib
import json
import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
from cryptography import x509

from tests.support import graphs
from tests.support.browser import browser_page
from tests.support.needs import ROOT, need
from tests.support.secured import PASSWORD, add_users, login, party, trust
from tests.support.servers import COMMAND, running, write_config

SERVER, CLIENT = "192.0.2.1", "192.0.2.2"


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True)


@pytest.fixture
def machines():
    """The two namespaces' names. An unprivileged container cannot make any, so this skips in CI too."""
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    need(any(map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), "Chromium on PATH")
    server, client = names = [f"opcua-onnx-{side}-{os.getpid()}" for side in ("server", "client")]
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
            ip("-n", server, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", client)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"needs network namespaces and veth: {error.stderr.strip()}")
        for name, address in zip(names, (SERVER, CLIENT), strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for device in ("lo", "cable"):
                ip("-n", name, "link", "set", device, "up")
        yield names


async def test_another_machine_reaches_the_page_over_https_and_the_server_over_opc_ua(machines, tmp_path):
    server = {"endpoint": "opc.tcp://0.0.0.0:4840", "security": {}, "web": {"listen": "0.0.0.0:8443"}, "history": {}}
    path, _ = write_config(tmp_path, {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}, server)
    add_users(tmp_path / "data")
    on_server, on_client = (["ip", "netns", "exec", name] for name in machines)
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    async with running([*on_server, *COMMAND, "serve", "-c", path], tmp_path / "server.log", "serving"):
        command = [*on_client, sys.executable, "-m", "tests.web.test_other_machine", tmp_path / "data"]
        done = await asyncio.to_thread(subprocess.run, command, cwd=ROOT, env=direct, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "output": 3.0,
        "endpoints": [f"opc.tcp://{SERVER}:4840"],
        "statuses": [401, 200],
        "values": ["3.000", "4.000"],
        "client": ["engineer", CLIENT, "SignAndEncrypt"],
        "problems": [],
    }


async def visit_the_server(data):
    trust(data, party("client"))
    pem, page_url = data / "pki" / "web.pem", f"https://{SERVER}:8443/"
    certificate = x509.load_pem_x509_certificate(pem.read_bytes())
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # it also requires the address to be in the certificate
    trusting.load_verify_locations(pem)
    user = {"username": "observer", "password": PASSWORD}
    async with (
        login(f"opc.tcp://{SERVER}:4840", server=certificate) as visitor,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trusting)) as session,
        browser_page(http_credentials=user, ignore_https_errors=True) as page,
    ):
        await visitor.cycle("M", A=1.5, B=2.0)
        await page.goto(page_url)
        client = (await page.locator(".clients li div.minor").text_content()).split(" · ")
        await page.locator("a.history").click()
        await page.locator("figure[aria-busy=false]").first.wait_for()
        return {
            "output": await visitor.value("M.Outputs.X"),
            "endpoints": sorted({each.EndpointUrl for each in await visitor.client.get_endpoints()}),
            "statuses": [(await session.get(page_url + path)).status for path in ("metrics", "healthz")],
            "values": await page.locator(".value").all_text_contents(),
            "client": [client[0], client[2].partition(":")[0], client[3]],
            "problems": page.problems,
        }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(visit_the_server(Path(sys.argv[1])))))
