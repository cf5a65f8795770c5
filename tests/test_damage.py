"""Each kind of file under dataDir, and each file of a model, is in turn emptied, cut short and filled with zeros.

To add a kind, have `site` make such a file, and give it a row in KINDS. A file that has no row fails a test.
The history file, saved windows, `retained/` and `crashes.log` are damaged in their own features' tests.
"""

import contextlib
import shutil
from typing import NamedTuple

import numpy as np
import onnx
import pytest

from opcua_onnx.access.trust import TrustList, UntrustedError
from opcua_onnx.app import serving
from opcua_onnx.config.loader import load_config
from opcua_onnx.core.run import Request
from tests.backends.remote.stand_in import StandIn
from tests.support import graphs
from tests.support.damages import DAMAGES
from tests.support.secured import PASSWORD, login, party, put, secure
from tests.support.servers import write_config
from tests.support.waiting import until

ROOT = party("root", ca=True)
PINNED, ISSUED = party("client"), party("panel", ROOT)

# Each model's result and Quality, and who is let in.
INTACT = {"Plain": (2, 192), "Large": (6, 192), "Back": (4, 192), "login": True, "pinned": True, "issued": True}
NOBODY = {"login": False, "pinned": False, "issued": False}
INTACT["Far"] = (None, 0)  # its inference server is gone
LOCAL = ("Plain", "Large", "Back")
EVERY_MODEL = (*LOCAL, "Far")


class Kind(NamedTuple):
    pattern: str  # `Plain` and the like stand for the key of that model's stored copy
    effect: dict = {}  # noqa: RUF012
    named_by: tuple = ()  # the models whose Warning or Error names it. None does if nothing depends on its content


KINDS = [
    Kind("plain.onnx", {}, ("Plain",)),
    Kind("large.onnx", {}, ("Large",)),
    Kind("weights.bin", {}, ("Large",)),
    Kind("fit.json", {}, ("Plain",)),
    Kind("back.onnx", {}, ("Back",)),
    Kind("data/versions/Plain/history.json", {"Plain": (2, 64)}, ("Plain",)),
    Kind("data/versions/Back/history.json", {"Back": (5, 64)}, ("Back",)),
    Kind("data/versions/Large/history.json", {"Large": (6, 64)}, ("Large",)),
    Kind("data/versions/.files/{Plain}/model.onnx", {}, ("Plain",)),
    Kind("data/versions/.files/{Large}/model.onnx", {}, ("Large",)),
    Kind("data/versions/.files/{Large}/weights.bin", {}, ("Large",)),
    Kind("data/versions/.files/{Back}/model.onnx", {"Back": (None, 0)}, ("Back",)),
    Kind("data/versions/.files/{fit}.side/content", {}, ("Plain",)),
    Kind("data/remote/Far.json", {}, ("Far",)),
    Kind("data/users", {"login": False}, EVERY_MODEL),
    Kind("data/pki/own/key.pem", NOBODY, EVERY_MODEL),
    Kind("data/pki/own/certificate.der", NOBODY, EVERY_MODEL),
    Kind(f"data/pki/trusted/{PINNED.thumbprint}.der", {"pinned": False}, EVERY_MODEL),
    Kind("data/pki/trusted/root.der", {"issued": False}, EVERY_MODEL),
    Kind("data/pki/issuers/root.crl", {"issued": False}, EVERY_MODEL),
]
# Nothing that is served depends on their content, so they are damaged all at once.
HARMLESS = [
    "data/locks/*.lock",
    "data/versions/.files.lock",
    "data/versions/*/reserve",
    "data/pki/rejected/*.der",
    "data/logs/*/*.csv",
]


def run(runner):
    for point in runner.model.inputs.datapoints.values():
        point.write(1.0, 0, runner.clock.wall(), runner.clock.wall(), runner.clock.monotonic())
    runner.control.collect()
    runner.model.run(Request())


async def observe(app):
    seen = {}
    for name, runner in app.plant.runners.items():
        run(runner)
        await until(lambda runner=runner: not runner.model.pending)
        quality = runner.tags["Quality"].value
        seen[name] = runner.publisher.outputs[0].value if quality else None, quality
    credentials = app.server.security.credentials
    seen |= NOBODY
    if credentials:
        seen["login"] = bool(await credentials.logins.verify("engineer", PASSWORD.encode(), "here", lambda: False))
        for name, who in (("pinned", PINNED), ("issued", ISSUED)):
            with contextlib.suppress(UntrustedError):
                seen[name] = bool(credentials.trust.admit(who.der))
    return seen


class Site:
    """A dataDir that a real server has filled."""

    def __init__(self, folder):
        self.folder, self.keys = folder, {}
        self.models = {name: graphs.pair(f"{name.lower()}.onnx") for name in LOCAL}
        self.models["Plain"] |= {"files": {"fit": "fit.json"}}
        self.models["Plain"]["inputs"][0]["features"] = {"First": "A * fit.one", "Second": "B"}
        self.remote = StandIn()
        self.models["Far"] = self.remote.model()
        self.server = secure(folder)

    def serving(self, folder):
        return serving(load_config(write_config(folder, self.models, self.server)[0]))

    async def fill(self):
        folder, data = self.folder, self.folder / "data"
        graphs.times(folder / "plain.onnx", 2)
        model = onnx.load(
            graphs.write_graph(folder / "large.onnx", "g (float[2] x) => (float[512] y) { y = MatMul(x, w) }")
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((2, 512), 3, np.float32), "w"))
        onnx.save(model, folder / "large.onnx", save_as_external_data=True, location="weights.bin")
        put(data, "trusted/root.der", ROOT.der)
        put(data, "issuers/root.crl", ROOT.revocation_list())
        graphs.times(folder / "back.onnx", 4)
        (folder / "fit.json").write_text('{"one": 1}')
        self.remote.start()
        async with self.serving(folder) as app:
            await until((data / "remote/Far.json").exists)
            self.remote.stop()
            self.keys = {name: runner.loaded.version.model for name, runner in app.plant.runners.items()}
            self.keys["fit"] = app.plant.runners["Plain"].loaded.version.files["files.fit"]
            app.plant.runners["Plain"].set_sample_count(1)
            run(app.plant.runners["Plain"])
            with pytest.raises(UntrustedError):
                app.server.security.credentials.trust.admit(party("stranger").der)
        graphs.times(folder / "back.onnx", 5)
        async with self.serving(folder) as app, login(app.config.server.endpoint.url) as engineer:
            assert await engineer.call("Back.Rollback") == ("Good", [])
        async with self.serving(folder) as app:
            assert await observe(app) == INTACT


@pytest.fixture(scope="module")
def unfilled(tmp_path_factory):
    return Site(tmp_path_factory.mktemp("site"))


@pytest.fixture
async def site(unfilled, quick_probe):
    if not unfilled.keys:
        await unfilled.fill()
    return unfilled


async def test_every_file_of_a_real_site_has_its_row(site):
    patterns = [kind.pattern.format(**site.keys) for kind in KINDS] + HARMLESS + ["config.yaml"]
    found = {path for pattern in patterns for path in site.folder.glob(pattern)}
    assert {path for path in site.folder.rglob("*") if path.is_file()} == found
    assert [pattern for pattern in patterns if not any(site.folder.glob(pattern))] == []


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.pattern.replace(PINNED.thumbprint, "client"))
async def test_damage_affects_only_what_depends_on_the_file_and_is_kept_and_named(site, kind, damage, tmp_path):
    shutil.copytree(site.folder, tmp_path, dirs_exist_ok=True)
    path = tmp_path / kind.pattern.format(**site.keys)
    path.write_bytes(damaged := DAMAGES[damage](path.read_bytes()))
    async with site.serving(tmp_path) as app:
        assert await observe(app) == INTACT | kind.effect
        texts = {
            name: f"{each.tags['Warning'].value} {each.tags['Error'].value}" for name, each in app.plant.runners.items()
        }
    # A stored copy is named by its folder, and a model's own file as it is configured.
    name = path.parent.name if ".files" in path.parts else path.name if path.parent == tmp_path else str(path)
    naming = tuple(model for model, text in texts.items() if name in text)
    assert naming == kind.named_by, texts
    kept = tmp_path / "data/versions/.damaged" / path.parent.name / path.name, path.with_suffix(".json.damaged"), path
    assert next(each for each in kept if each.exists()).read_bytes() == damaged


@pytest.mark.parametrize("damage", DAMAGES)
async def test_damage_to_the_other_files_has_no_effect(site, damage, tmp_path):
    shutil.copytree(site.folder, tmp_path, dirs_exist_ok=True)
    paths = [path for pattern in HARMLESS for path in tmp_path.glob(pattern)]
    for path in paths:
        path.write_bytes(DAMAGES[damage](path.read_bytes()))
    async with site.serving(tmp_path) as app:
        assert await observe(app) == INTACT
    assert all(path.exists() for path in paths if path.suffix != ".lock")


@pytest.mark.parametrize("damaged", ["trusted/root.der", "issuers/new.crl"])
@pytest.mark.parametrize("older_list", [False, True])
def test_no_damage_lets_a_revoked_certificate_in(tmp_path, damaged, older_list):
    put(tmp_path, "trusted/root.der", ROOT.der)
    put(tmp_path, "trusted/panel.der", ISSUED.der)
    put(tmp_path, "issuers/new.crl", ROOT.revocation_list(ISSUED))
    if older_list:
        put(tmp_path, "issuers/old.crl", ROOT.revocation_list())
    put(tmp_path, damaged, b"")
    with pytest.raises(UntrustedError, match="revoked"):
        TrustList(tmp_path).admit(ISSUED.der)
