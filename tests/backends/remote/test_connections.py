"""The back end alone, against a server that closes, stalls, redirects and lies."""

import datetime
import ipaddress
import ssl

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from opcua_onnx.backends.backend import limited
from opcua_onnx.backends.remote import connections
from opcua_onnx.config.loader import load_config
from opcua_onnx.core.quality import RefusedError
from opcua_onnx.loading.models import load_remote
from tests.backends.remote.stand_in import StandIn
from tests.support.servers import write_config

TOKEN = "s3cret-t0ken"


@pytest.fixture
def load(stand_in, tmp_path):
    """Gives the back end, or the causes of the faults."""

    def load(**remote):
        config = load_config(write_config(tmp_path, {"M": stand_in.model(remote)})[0])
        loaded = load_remote(config, "M", config.report)
        stand_in.fed.clear()
        stand_in.requests.clear()
        return loaded.backend if loaded else " ".join(fault.cause for fault in config.report.faults)

    return load


def run(backend, first=1, attempt=None):
    """The first value, or the refusal's name and reason."""
    try:
        return backend.run({"x": np.array([[first, 0]], np.float32)}, ["y"], attempt)["y"].item(0)
    except RefusedError as refusal:
        return f"{refusal.status.code.label}: {refusal}"


def on_infer(act):
    return lambda handler: handler.command == "POST" and act(handler)


def secure(stand_in, folder, address="127.0.0.1"):
    """Gives the server a self-signed certificate, and gives its file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=stand-in"), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(names, False)
    pem = serialization.Encoding.PEM
    (folder / "ca.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    stand_in.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    stand_in.tls.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return "ca.pem"


@pytest.fixture(params=["http", "https"])
def backend(request, stand_in, load, tmp_path):
    remote = {"caFile": secure(stand_in, tmp_path)} if request.param == "https" else {}
    stand_in.start()
    return load(**remote)


def test_runs_share_one_connection_and_survive_its_being_closed_while_idle(stand_in, backend, monkeypatch):
    monkeypatch.setattr(connections, "TRUSTED_SECONDS", 1000)
    before = len(stand_in.connections)
    assert [run(backend, value) for value in (1, 2, 3)] == [2, 4, 6]
    assert stand_in.requests == ["GET /v2/models/m"] + ["POST /v2/models/m/infer"] * 3
    assert len(stand_in.connections) == before + 1

    stand_in.hang_up()

    assert run(backend, 4) == 8
    assert [data[0] for data in stand_in.fed] == [1, 2, 3, 4]


def test_a_close_that_crosses_the_request_does_not_fail_the_run(stand_in, backend, monkeypatch):
    monkeypatch.setattr(connections, "TRUSTED_SECONDS", 0)
    run(backend, 1)
    idle = stand_in.connections[-1]
    stand_in.intercept = lambda handler: handler.connection is idle and handler.drop()

    assert run(backend, 2) == 4
    assert [data[0] for data in stand_in.fed] == [1, 2]


def test_a_snapshot_that_was_sent_is_never_sent_again(stand_in, backend):
    run(backend, 1)
    stand_in.intercept = on_infer(lambda handler: handler.drop())
    assert run(backend, 2).startswith("NoConnection: cannot reach")
    stand_in.intercept = on_infer(lambda handler: False)

    assert run(backend, 3) == 6
    assert [data[0] for data in stand_in.fed] == [1, 2, 3]


def test_a_stalled_run_is_given_up_and_leaves_nothing_for_the_next(stand_in, backend):
    with limited(60) as attempt:
        stand_in.intercept = on_infer(lambda handler: attempt.abandon() or handler.stall())
        assert run(backend, 1, attempt).startswith("Timeout")
        assert run(backend, 2, attempt).startswith("Timeout")
    stand_in.intercept = on_infer(lambda handler: False)

    assert run(backend, 3) == 6
    assert [data[0] for data in stand_in.fed] == [1, 3]


def test_a_server_that_restarted_with_other_tensors_gets_no_snapshot(stand_in, backend):
    run(backend)
    stand_in.metadata["inputs"][0]["shape"] = [2, -1]  # this server would not notice
    stand_in.hang_up()

    assert "NoConnection" in run(backend) and "other tensors" in run(backend)
    assert len(stand_in.fed) == 1


def test_each_wrong_answer_is_named_and_the_next_run_succeeds(stand_in, load):
    stand_in.start()
    backend, ok = load(), b"HTTP/1.1 200 OK\r\n"
    cases = [
        (lambda h: h.reply({"error": "out of\nmemory\x1b"}, 500), "RunFailed", "HTTP 500: out of memory"),
        (lambda h: h.reply({"error": "x" * 9999}, 400), "RunFailed", "HTTP 400: xxx"),
        (lambda h: h.reply(b"<html>", 503), "NoConnection", "HTTP 503 Service Unavailable"),
        (lambda h: h.reply(b"[" * 99_999, 504), "Timeout", "HTTP 504"),
        (lambda h: h.reply(b"<html>"), "RunFailed", "Invalid JSON"),
        (lambda h: h.reply(b"[" * 99_999), "RunFailed", "Invalid JSON"),
        (lambda h: h.reply({"outputs": [h.output | {"name": "z"}]}), "RunFailed", "`y` is missing"),
        (lambda h: h.reply(b"{}", **{"Inference-Header-Content-Length": -1}), "RunFailed", "within the body"),
        (lambda h: h.drop(ok + b"Content-Length: 999999999999\r\n\r\n"), "RunFailed", "longer than"),
        (lambda h: h.drop(ok + b"Content-Length: 99\r\n\r\n{}"), "NoConnection", "broke off"),
        (lambda h: h.drop(ok + b"Transfer-Encoding: chunked\r\n\r\n9\r\n{}"), "NoConnection", "broke off"),
        (lambda h: h.drop(b"\0\0\0 gRPC\r\n"), "NoConnection", "not HTTP"),
    ]
    for act, code, words in cases:
        stand_in.intercept = on_infer(act)
        refusal = run(backend)
        assert refusal.startswith(code) and words in refusal and refusal.isprintable() and len(refusal) < 500
        stand_in.intercept = on_infer(lambda handler: False)
        assert run(backend) == 2


@pytest.mark.parametrize(
    "head", [b"\r\n", b"Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n", b"Transfer-Encoding: chunked\r\n\r\n-1\r\n"]
)
def test_an_endless_answer_is_cut_off(stand_in, load, head):
    stand_in.metadata["outputs"][0]["shape"] = [1, 2]
    stand_in.start()
    backend, sent = load(), []

    def flood(handler):
        handler.drop(b"HTTP/1.1 200 OK\r\n" + head)
        for _ in range(200):
            sent.append(handler.wfile.write(b" " * 2**20))
        return True

    stand_in.intercept = on_infer(flood)

    assert "longer than" in run(backend)
    assert len(sent) < 50


def test_a_server_that_keeps_no_connection_and_hides_its_own_metadata_still_serves(stand_in, load):
    def terse(handler):
        if handler.command == "POST":
            return handler.reply({"outputs": [handler.output]}, Connection="close")
        return (
            handler.reply(b"", 403) if handler.path == "/v2" else handler.reply(stand_in.metadata, Connection="close")
        )

    stand_in.intercept = terse
    stand_in.start()
    backend = load()

    assert [run(backend, 1), run(backend, 2), backend.info.provider] == [2, 4, "Remote (doubler, JSON)"]


def test_neither_a_redirect_nor_a_proxy_in_the_environment_is_followed(stand_in, load, monkeypatch, request):
    elsewhere = StandIn()
    elsewhere.start()
    request.addfinalizer(elsewhere.stop)
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{elsewhere.port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    stand_in.start()
    backend = load()
    stand_in.intercept = lambda h: h.reply(b"", 307, Location=f"http://127.0.0.1:{elsewhere.port}{h.path}")

    assert "a redirect, which is not followed" in run(backend)
    assert not elsewhere.connections


def test_a_certificate_must_be_trusted_and_name_the_host(stand_in, load, tmp_path):
    ca_file = secure(stand_in, tmp_path, "127.0.0.2")
    stand_in.start()

    assert "not trusted (self-signed certificate)" in load().replace("self signed", "self-signed")
    assert "not trusted (IP address mismatch" in load(caFile=ca_file)
    assert "key.pem: it holds no certificate" in load(caFile="key.pem")
    assert "absent.pem: No such file" in load(caFile="absent.pem")


def test_the_token_is_sent_and_is_in_no_message(stand_in, load, monkeypatch):
    stand_in.token = TOKEN
    stand_in.start()
    assert load().endswith("HTTP 401: set `tokenEnv`")
    assert load(tokenEnv=TOKEN) == "the environment variable that `tokenEnv` names is not set"
    monkeypatch.setenv("T", f"{TOKEN}\r\nX: 1")
    assert load(tokenEnv="T") == "T holds a space or a character that no token has"
    monkeypatch.setenv("T", f"old-{TOKEN}")
    assert load(tokenEnv="T").endswith("HTTP 401: it refuses the token in T")

    monkeypatch.setenv("T", f"{TOKEN}\n")
    backend = load(tokenEnv="T")
    assert run(backend) == 2
    stand_in.intercept = on_infer(lambda h: h.reply({"error": f"failed for {h.headers['Authorization']}"}, 500))
    assert run(backend).endswith("failed for Bearer [token]")


def test_a_model_that_cannot_be_used_is_explained(stand_in, load):
    assert "Connection refused" in load()
    stand_in.start()
    assert load(model="n").endswith("/v2/models/n answered HTTP 404: no such model")
    assert "more than the server's address" in load(url=f"http://127.0.0.1:{stand_in.port}/v2/models/m")
    assert "no effect without TLS" in load(caFile="ca.pem")
    assert "TLS failed" in load(url=f"https://127.0.0.1:{stand_in.port}")
    for status_code, body in ((400, b""), (200, {"name": "m", "ready": False})):
        stand_in.intercept = lambda h, answer=(body, status_code): h.path.endswith("ready") and h.reply(*answer)
        assert "is not ready" in load()
    stand_in.intercept = on_infer(lambda handler: handler.reply({"error": "no kernel"}, 500))
    assert "did not get through a trial run on x [1, 2]" in load()
    stand_in.metadata["inputs"][0]["datatype"] = "BF16"
    assert "is a BF16, which has no OPC UA form" in load()
    stand_in.metadata["inputs"] = []
    assert "lacks its tensors" in load()
    stand_in.metadata["inputs"] = [{"name": "x"}]
    assert "inputs.0.datatype: Field required" in load()
