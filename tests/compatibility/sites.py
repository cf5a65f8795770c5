"""A site is a folder with a configuration, its models and its dataDir. releases/ has one from each release."""

import contextlib
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

import yaml

from opcua_onnx.app import serving
from opcua_onnx.config.loader import load_config
from tests.support.secured import party, put, the_server, trust
from tests.support.servers import free_port

RELEASES = Path(__file__).with_name("releases")


@dataclass
class Site:
    folder: Path

    def __post_init__(self):
        self.config, self.data = self.folder / "config.yaml", self.folder / "data"
        settings = yaml.safe_load(self.config.read_bytes())
        self.url, self.web = settings["server"]["endpoint"], f"http://{settings['server']['web']['listen']}"
        self.remote = settings["models"]["Remote"]["remote"]["url"]

    def add_keys(self):
        """No private key is committed, so the server's own and that of the tests' client are made now."""
        put(self.data, "own/certificate.der", the_server().der)
        put(self.data, "own/key.pem", the_server().key_pem)
        trust(self.data, party("client"))


@contextlib.asynccontextmanager
async def serving_copy(release, folder):
    """Serves a copy of a release's site, changed only in its ports and keys. Its inference server is down."""
    stored = Site(shutil.copytree(release, folder))
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        ports = {stored.url: free_port(), stored.web: free_port(), stored.remote: down.getsockname()[1]}
        for file in (stored.config, stored.data / "remote/Remote.json"):
            data = file.read_bytes()
            for url, port in ports.items():
                data = data.replace(url.partition("//")[2].encode(), b"127.0.0.1:%d" % port)
            file.write_bytes(data)
        site = Site(folder)
        site.add_keys()
        async with serving(load_config(site.config)):
            yield site
