import asyncio
import base64
import logging
import socket
import ssl

import aiohttp
import pytest

from opcua_onnx import app
from opcua_onnx.access import logins
from opcua_onnx.access.users import Users
from opcua_onnx.cli.process import new_event_loop
from opcua_onnx.config.loader import load_config
from opcua_onnx.web.connections import MAX_CONNECTIONS
from tests.support import graphs
from tests.support.secured import PASSWORD, login, secure
from tests.support.servers import free_port, write_config
from tests.support.waiting import until

GUARDED = ("", "page.js", "status.json", "metrics", "elsewhere")


def basic(name, password=PASSWORD):
    return {"Authorization": f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"}


@pytest.fixture
def models(tmp_path):
    return {"M": graphs.pair(graphs.times(tmp_path / "m.onnx"))}


@pytest.fixture
def only_loopback(monkeypatch):
    """Whatever the configuration names, nothing but loopback is bound."""
    listen = app.listen
    monkeypatch.setattr(app, "listen", lambda place, *rest: listen(place._replace(host="127.0.0.1"), *rest))


async def test_an_open_server_only_reads_and_only_by_a_loopback_name(site, models, caplog):
    served = await site(models)
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:8080"):
        assert (await served.get("", headers={"Host": host})).status == 200
    for host in ("plant.example", "localhost.example:80", "127.0.0.1.example", "a@localhost", "localhost/x", "[", ""):
        assert {(await served.get(path, headers={"Host": host})).status for path in (*GUARDED, "healthz")} == {403}
    assert "refused a web request by 127.0.0.1: it is for the host 'plant.example'" in caplog.text

    answers = [await served.get(path) for path in (*GUARDED, "healthz", "%2e%2e/server.py")]
    answers += [await served.get("", method) for method in ("HEAD", "POST", "PUT", "DELETE")]
    assert [answer.status for answer in answers] == [200, 200, 200, 200, 404, 200, 404, 200, 405, 405, 405]
    for answer in answers:
        policy = answer.headers["Content-Security-Policy"]
        assert (policy.startswith("default-src 'none';"), "unsafe" in policy) == (True, False)
        assert answer.headers["Cache-Control"] == "no-store"


async def test_a_malformed_request_gets_400_and_no_traceback(site, models, caplog):
    served = await site(models)
    reader, writer = await asyncio.open_connection("127.0.0.1", served.port)
    writer.write(b"GET / HTTP/1.1\r\nno colon here\r\n\r\n")
    assert b" 400 " in await reader.readline()
    writer.close()
    assert not [record for record in caplog.records if record.exc_info]


async def test_a_secured_server_asks_for_its_users_and_hashes_once(site, models, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "opcua_onnx.audit")
    hashed, matches = [], logins.password_matches
    monkeypatch.setattr(logins, "password_matches", lambda *given: hashed.append(given) or matches(*given))
    served = await site(models, secure(tmp_path))
    for headers in ({}, {"Authorization": "Basic ü"}, {"Authorization": "Bearer abcd"}):
        answers = [await served.get(path, headers=headers) for path in GUARDED]
        assert {(answer.status, answer.headers["WWW-Authenticate"][:5]) for answer in answers} == {(401, "Basic")}
    assert await (await served.get("healthz")).text() == "ok\n"

    assert [(await served.get(path, headers=basic("observer"))).status for path in GUARDED] == [200] * 4 + [404]
    assert len(hashed) == caplog.text.count("web login by 'observer' at 127.0.0.1 as observer") == 1
    for wrong in (basic("observer", "wrong"), basic("observer", ""), basic("nobody\nINFO forged")):
        assert (await served.get("metrics", headers=wrong)).status == 401
    assert "refused a web login by 127.0.0.1: user 'observer': wrong name or password" in caplog.text
    assert ("\nINFO forged" in caplog.text, PASSWORD in caplog.text) == (False, False)
    async with login(served.url, "operator"):
        (client,) = (await served.report(headers=basic("observer")))["clients"]
    assert (client["user"], client["mode"]) == ("operator", "SignAndEncrypt")

    users = Users(tmp_path / "data")
    users.write({name: user for name, user in users.read().items() if name != "observer"})
    assert (await served.get("metrics", headers=basic("observer"))).status == 401
    assert (await served.get("metrics", headers=basic("engineer"))).status == 200


async def test_where_anonymous_may_observe_nobody_is_asked_and_no_user_is_named(site, models, tmp_path):
    served = await site(models, secure(tmp_path, anonymous="observer"))
    async with login(served.url, "operator"):
        (client,) = (await served.report())["clients"]
    assert (client["user"], client["role"]) == ("", "operator")


@pytest.mark.parametrize(
    ("listen", "url"),
    [
        ("127.0.0.1:80", "http://127.0.0.1:80/"),
        ("localhost:80", "http://localhost:80/"),
        ("[::1]:80", "http://[::1]:80/"),
        ("0.0.0.0:443", "https://0.0.0.0:443/"),
        ("[::]:443", "https://[::]:443/"),
        ("edge.example:443", "https://edge.example:443/"),
    ],
)
def test_any_address_but_loopback_means_tls(tmp_path, models, listen, url):
    path, _ = write_config(tmp_path, models, {"web": {"listen": listen}, "security": {}})
    assert app.web_url(load_config(path)) == url


async def test_off_loopback_it_speaks_only_tls_with_the_servers_certificate(site, models, tmp_path, only_loopback):
    served = await site(models, secure(tmp_path), host="0.0.0.0")
    with pytest.raises(aiohttp.ClientConnectionError):
        await served.get("healthz")

    served.page_url = f"https://localhost:{served.port}/"
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.load_verify_locations(tmp_path / "data" / "pki" / "web.pem")
    assert (await served.get("", ssl=trusting)).status == 401
    assert (await served.get("", ssl=trusting, headers=basic("observer") | {"Host": "edge.example"})).status == 200
    assert "PRIVATE" not in (tmp_path / "data" / "pki" / "web.pem").read_text()


@pytest.mark.parametrize("loop", [asyncio.new_event_loop, new_event_loop], ids=["asyncio", "as served"])
@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"], ids=["plain", "tls"])
def test_silent_connections_are_bounded_and_shut_nobody_out(models, tmp_path, only_loopback, host, loop):
    port = free_port()
    path, _ = write_config(
        tmp_path, models, secure(tmp_path, anonymous="observer") | {"web": {"listen": f"{host}:{port}"}}
    )
    tls = None
    if host == "0.0.0.0":
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE

    async def ask(reader, writer):
        writer.write(b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return (await reader.readuntil(b"\r\n\r\n")).split()[1]

    async def scenario():
        async with app.serving(load_config(path)):
            early = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
            assert await ask(*early) == b"200"
            silent = [await asyncio.open_connection("127.0.0.1", port) for _ in range(2 * MAX_CONNECTIONS)]
            late = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
            assert (await ask(*late), await ask(*early)) == (b"200", b"200")
            await until(lambda: sum(not reader.at_eof() for reader, _ in silent) <= MAX_CONNECTIONS - 2, timeout=5)
        await until(lambda: all(reader.at_eof() for reader, _ in (early, late, *silent)), timeout=5)
        for _, writer in (early, late, *silent):
            writer.close()
        socket.create_server(("127.0.0.1", port)).close()

    with asyncio.Runner(loop_factory=loop) as runner:
        runner.run(scenario())
