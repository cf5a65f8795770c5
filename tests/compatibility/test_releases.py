"""What a release stored opens whole, and what programs relied on in it is still there. See docs/development.md."""

import csv
import hashlib
import logging
import shutil

import pytest
from asyncua import ua
from asyncua.client.ua_file_transfer import UaFile

from opcua_onnx.access.trust import TrustList, UntrustedError
from tests.compatibility.sites import RELEASES, serving_copy
from tests.compatibility.surface import command, surface
from tests.support.secured import login


@pytest.fixture(params=[each for each in sorted(RELEASES.iterdir()) if each.is_dir()], ids=lambda each: each.name)
def release(request):
    return request.param


@pytest.fixture
async def site(release, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)  # the commands would take over the tests' logging,
    for name in ("opcua_onnx", "asyncua"):
        caplog.set_level(logging.WARNING, name)  # and this puts back the levels that they set
    async with serving_copy(release, tmp_path / "site") as site:
        yield site


async def test_every_node_code_key_flag_route_and_metric_is_still_there(release, site):
    async with login(site.url) as engineer:
        today = await surface(site, engineer)
    lost = [line for line in (release / "surface.txt").read_text("utf-8").splitlines() if line not in today]
    assert not lost, "\n".join(["These have gone or changed:", *lost])


async def test_users_keep_their_passwords_and_roles(site):
    denied = "BadUserAccessDenied"
    for user, may in {"observer": [denied, denied], "operator": ["Good", denied], "engineer": ["Good", "Good"]}.items():
        async with login(site.url, user) as visitor:
            assert await visitor.write({"Pump.Inputs.A": 1.0, "Pump.SampleCount": 0}) == may
    with pytest.raises(ua.uaerrors.BadUserAccessDenied):
        async with login(site.url, password="another"):
            pass


async def test_certificates_stay_trusted_revoked_or_rejected(site):
    trust_list = TrustList(site.data)
    sent = {file.stem: file.read_bytes() for file in (site.folder / "clients").iterdir()}
    assert trust_list.admit(sent["trusted"]) and trust_list.admit(sent["issued"])
    # By its thumbprint, which finds it only among the rejected ones that the release kept.
    assert (await command("cert", "trust", hashlib.sha1(sent["unknown"]).hexdigest(), "-c", site.config)).exit_code == 0
    assert trust_list.admit(sent["unknown"])
    with pytest.raises(UntrustedError, match="has been revoked"):
        trust_list.admit(sent["revoked"])


async def test_the_rolled_back_version_is_served_and_the_one_before_it_is_kept(site, quick_probe):
    async with login(site.url) as engineer:
        for method, factor in ((None, 3), ("Rollback", 2), ("Reload", 4)):
            assert not method or (await engineer.call(f"Pump.{method}"))[0] == "Good"
            await engineer.cycle("Pump", A=1.0, B=10.0)
            assert await engineer.values("Pump.Outputs.X", "Pump.Outputs.Y", "Pump.Quality") == [
                factor,
                10 * factor,
                192,
            ]


async def test_the_log_downloads_and_replays(release, site):
    (stored,) = (release / "data/logs/Pump").iterdir()
    async with login(site.url) as engineer:
        (node,) = await engineer.node("Pump.Logs").get_children()
        async with UaFile(node, ua.OpenFileMode.Read) as file:
            assert await file.read() == stored.read_bytes()
    log, result = site.data / "logs/Pump" / stored.name, site.folder / "result.csv"
    assert (await command("replay", log, "--model", "Pump", "--out", result, "-c", site.config)).exit_code == 0
    rows = csv.DictReader(result.read_text("utf-8").splitlines())
    assert [(row["quality"], float(row["X"])) for row in rows] == [("192", 6), ("192", 10), ("192", 14)]


async def test_a_remote_model_has_its_nodes_while_its_server_is_down(site):
    async with login(site.url) as engineer:
        assert await engineer.write({"Remote.Inputs.A": 1.0}) == ["Good"]
        assert await engineer.status("Remote.Outputs.X") == "BadNoCommunication"


async def test_the_history_exports(release, tmp_path):
    if not (release / "data/history").exists():
        pytest.skip("that release kept no history")
    folder, out = shutil.copytree(release, tmp_path / "site"), tmp_path / "journal.csv"  # a server would drop it as old
    options = "--since", "2020-01-01", "--journal", "--out", out, "-c", folder / "config.yaml"
    assert (await command("history", "Pump", *options)).exit_code == 0
    assert [row["kind"] for row in csv.DictReader(out.read_text("utf-8-sig").splitlines())].count("swap") == 3


def test_no_private_key_is_committed(release):
    assert not [file for file in release.rglob("*") if file.is_file() and b"PRIVATE KEY" in file.read_bytes()]
