import asyncio
import json
import math
import os

import pytest
from click.testing import CliRunner

from opcua_onnx.access.trust import TrustList, UntrustedError
from opcua_onnx.cli import main, peers
from opcua_onnx.ua.client.peer import PeerError
from tests.support import graphs
from tests.support.plcs import QuickPlc, link
from tests.support.secured import PASSWORD, party, secure
from tests.support.servers import run_command


@pytest.fixture
def status(monkeypatch, tmp_path):
    """The command, without the second that a new process takes to start."""
    monkeypatch.setattr(peers, "start_logging", lambda: None)
    monkeypatch.chdir(tmp_path)

    async def run(*arguments, **options):
        return await asyncio.to_thread(CliRunner().invoke, main, ["status", *map(str, arguments)], **options)

    return run


async def test_it_names_the_model_that_is_not_good_and_exits_with_1(serve, tmp_path, status):
    file = graphs.times(tmp_path / "m.onnx")
    served = await serve({"Broken": graphs.pair(file), "Valid": graphs.pair(file)})
    await served.cycle("Valid", A=1.0, B=2.0)
    await served.cycle("Broken", A=math.nan, B=2.0)

    done = await status()

    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert (done.exit_code, rows[1].startswith("Valid Good"), rows[2].startswith("Broken Bad")) == (1, True, True)
    assert rows[2].endswith("BadInput: A is NaN")
    assert rows[-1].startswith("BadInput: Check that input's sensor")

    await served.cycle("Broken", A=1.0)
    done = await status(served.url, "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["good"], report["links"]) == (0, True, [])
    first = report["models"][0]
    assert [first[key] for key in ("name", "quality", "runCount", "errorCount")] == ["Broken", 192, 1, 1]
    assert 0 <= first["ageSeconds"] < 60


async def test_a_link_that_is_down_gives_1_and_another_kind_of_server_or_none_gives_2(serve, tmp_path, status):
    plc, models = QuickPlc(), {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}
    plc.add("Quality", "UInt16")
    await plc.start()
    try:
        done = await status(plc.url)
        assert (done.exit_code, "is not an opcua-onnx server" in done.stderr) == (2, True)
    finally:
        await plc.stop()
    done = await status(plc.url, "--json")
    assert (done.exit_code, done.stdout, "refuses the connection" in done.stderr) == (2, "", True)

    served = await serve(models, plcs={"Line": link(plc, write=["M.Quality"])})
    await served.cycle("M", A=1.0, B=2.0)
    done = await status("--json")
    assert (done.exit_code, json.loads(done.stdout)["links"][0]["connected"]) == (1, False)


async def test_without_a_configuration_it_asks_where_the_demo_is(status, monkeypatch):
    def refuse(target, _):
        raise PeerError("was not dialled")

    monkeypatch.setattr(peers, "connect", refuse)
    assert (await status()).stderr.startswith("opc.tcp://127.0.0.1:4840: the server was not dialled")
    assert "typo.yaml" in (await status("-c", "typo.yaml")).stderr


async def test_on_the_secured_servers_own_machine_a_user_name_is_enough(serve, tmp_path, status):
    served = await serve({"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}, server=secure(tmp_path))
    environment = os.environ | {"OPCUA_ONNX_PASSWORD": PASSWORD}

    done = await asyncio.to_thread(run_command, "status", "--user", "observer", cwd=tmp_path, env=environment)

    assert (done.returncode, done.stderr, "NoData: A has no value yet" in done.stdout) == (1, "", True)
    assert not list((tmp_path / "data" / "pki" / "rejected").iterdir())
    for arguments in ([], [served.url, "--user", "observer"]):
        done = await status(*arguments, input="wrong\n")
        assert (done.exit_code, "check the user name and password" in done.stderr) == (2, True)


def test_the_servers_own_certificate_is_trusted_and_nothing_that_it_issued(tmp_path):
    own = party("authority", ca=True)
    trust = TrustList(tmp_path, own.certificate)
    assert trust.admit(own.der) == [own.certificate]
    for sent in (party("issued", issuer=own).der + own.der, party("authority").der):
        with pytest.raises(UntrustedError, match="is not trusted"):
            trust.admit(sent)
