"""An integrator's way to a locked server, with the real commands."""

import asyncio
import json
import os

import pytest
from click.testing import CliRunner

from opcua_onnx.access.certificates import read_identity
from opcua_onnx.access.users import Users
from opcua_onnx.cli import main
from opcua_onnx.config.faults import FaultError
from tests.access.wire import outcome
from tests.support.secured import PASSWORD, login, party, put, secure
from tests.support.servers import run_command, serve_as_command, write_config
from tests.support.waiting import until


def invoke(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


async def test_a_user_and_a_client_are_let_in_and_put_out_while_the_server_runs(tmp_path, models, data_dir):
    path, url = write_config(tmp_path, models, {"security": {"modes": ["SignAndEncrypt"], "anonymous": "none"}})
    log, client = path.with_name("server.log"), party("client")

    async def command(*arguments, **options):
        done = await asyncio.to_thread(run_command, *arguments, "-c", path, encoding="utf-8", **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    async def enter(user="anna"):
        async with login(url, user, server=own):
            pass

    async with serve_as_command(path):
        own = read_identity(data_dir).certificate
        assert "nobody can log in yet" in log.read_text()
        assert await outcome(enter()) == "BadSecurityChecksFailed"
        listed = json.loads(await command("cert", "list", "--json"))
        assert [row["folder"] for row in listed] == ["own", "rejected"]
        assert (listed[1]["thumbprint"], listed[1]["applicationUri"]) == (client.thumbprint, client.uri)

        await command("cert", "trust", client.thumbprint[:8].lower())
        assert not list((data_dir / "pki" / "rejected").iterdir())
        assert await outcome(enter()) == "BadUserAccessDenied"
        await command("user", "add", "anna", "--role", "engineer", "--password-stdin", input=PASSWORD + "\n")
        assert await outcome(enter("x\n2030-01-01T00:00:00.000Z INFO    login by 'anna'")) == "BadUserAccessDenied"

        async with login(url, "anna", server=own) as visitor:
            assert await visitor.cycle("M", A=1.0, B=2.0) == ("Good", [1, 192])
            await command("user", "remove", "anna")
            await until(lambda: "the account was removed" in log.read_text())
            assert await outcome(visitor.read("M.Quality")) == "BadSessionIdInvalid"
        assert await outcome(enter()) == "BadUserAccessDenied"

    text = log.read_text()
    assert "login by 'anna' at 127.0.0.1:" in text
    assert "mittel" not in text and "Traceback" not in text and "\n2030" not in text


def test_users_are_listed_replaced_and_kept_as_hashes(tmp_path, models, data_dir):
    path, _ = write_config(tmp_path, models)
    assert invoke("user", "add", "Jörg M", "--role", "operator", "-c", path, input="secret\nsecret\n").exit_code == 0
    again = invoke("user", "add", "Jörg M", "--role", "observer", "--password-stdin", "-c", path, input="secret\r\n")
    assert "Replaced" in again.output
    assert json.loads(invoke("user", "list", "--json", "-c", path).output) == [{"name": "Jörg M", "role": "observer"}]
    stored = (data_dir / "users").read_text("utf-8")
    assert ":$argon2id$" in stored and "secret" not in stored

    for arguments, typed, cause in [
        (["user", "add", "a:b", "--role", "observer", "--password-stdin"], "x", "without a colon"),
        (["user", "add", "a\nb", "--role", "observer", "--password-stdin"], "x", "printable"),
        (["user", "add", "b", "--role", "observer", "--password-stdin"], "\n", "1 to 128 bytes"),
        (["user", "add", "b", "--role", "admin", "--password-stdin"], "x", "engineer"),
        (["user", "remove", "Jorg M"], "", "Jörg M"),
    ]:
        refused = invoke(*arguments, "-c", path, input=typed)
        assert refused.exit_code == 2 and cause in refused.output
    assert (data_dir / "users").read_text("utf-8") == stored


def test_trusting_a_file_says_what_still_stands_in_the_way(tmp_path, models, data_dir):
    path, _ = write_config(tmp_path, models)
    for content, code, said in [
        (party("old", days=(-9, -1)).pem, 0, "will still be refused"),
        (party("root", ca=True).der, 0, "until its .crl file"),
        (b"text", 2, "not a certificate"),
    ]:
        (tmp_path / "given").write_bytes(content)
        result = invoke("cert", "trust", tmp_path / "given", "-c", path)
        assert result.exit_code == code and said in result.output
    put(data_dir, "rejected/a.der", party("client").der)
    assert invoke("cert", "trust", party("client").thumbprint[:7], "-c", path).exit_code == 2
    folders = [line.split()[0] for line in invoke("cert", "list", "-c", path).output.splitlines()[1:]]
    assert folders == ["trusted", "trusted", "rejected", "warning:"]  # of the expired one


async def test_an_address_off_loopback_needs_a_security_section(tmp_path, models, serve, monkeypatch):
    monkeypatch.setattr("opcua_onnx.app.listen", lambda *_: pytest.fail("it was about to listen"))
    for host in ("0.0.0.0", "[::]", "192.0.2.7"):
        server = {"endpoint": f"opc.tcp://{host}:4840"}
        checked = invoke("check", "-c", write_config(tmp_path, models, server)[0])
        assert checked.exit_code == 2 and "modes: [SignAndEncrypt]" in checked.output
        with pytest.raises(FaultError, match="no `security` section"):
            await serve(models, server=server)
        assert invoke("check", "-c", write_config(tmp_path, models, server | {"security": {}})[0]).exit_code == 0


def test_check_reports_a_certificate_that_ends_soon_and_a_broken_users_file(tmp_path, models, data_dir):
    path, _ = write_config(tmp_path, models, secure(tmp_path))
    put(data_dir, "own/certificate.der", party("server", key="server", days=(-1, 20)).der)
    checked = invoke("check", "-c", path)
    assert checked.exit_code == 0 and "expires on" in checked.output

    (data_dir / "users").write_text("# users\nanna:boss:x\n")
    checked = invoke("check", "-c", path)
    assert checked.exit_code == 2 and "users:2" in checked.output
    assert Users(data_dir).current() == {}


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")
def test_what_root_adds_belongs_to_the_owner_of_the_folder(tmp_path, models, data_dir):
    path, _ = write_config(tmp_path, models)
    os.chown(tmp_path, 4321, 4321)
    invoke("user", "add", "anna", "--role", "observer", "--password-stdin", "-c", path, input="secret")
    assert [file.stat().st_uid for file in (data_dir, data_dir / "users")] == [4321, 4321]
    assert (data_dir / "users").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")
async def test_a_start_as_root_leaves_the_key_and_every_folder_to_the_service(serve, tmp_path, models, data_dir):
    os.chown(tmp_path, 4321, 4321)
    await serve(models, server={"security": {"anonymous": "observer"}})
    needed = [path for path in data_dir.rglob("*") if path.is_dir() or path.suffix == ".pem"]
    assert {"rejected", "versions", "key.pem"} <= {path.name for path in needed}
    assert {path.stat().st_uid for path in needed} == {4321}
