"""The audit's lines, and accounts that change under a running server."""

import asyncio
import dataclasses
import sys
import threading

from asyncua import ua

from opcua_onnx.access import logins
from opcua_onnx.access.users import Role, User, Users, hash_password, password_matches
from tests.access.wire import outcome
from tests.support.secured import PASSWORD, party
from tests.support.waiting import until


async def test_each_login_refusal_and_engineers_action_is_one_line_with_who_and_where(locked, wire, audit):
    served = await locked(anonymous="observer")
    client = await wire(served)
    where = "127.0.0.1:{}".format(client.protocol.transport.get_extra_info("sockname")[1])
    await client.create()

    for action, words in [
        (lambda: client.activate("operator", "wrong word"), ["refused a login", "'operator'", "BadUserAccessDenied"]),
        (lambda: client.activate(None), ["login by anonymous", "observer", "Basic256Sha256 SignAndEncrypt"]),
        (lambda: client.write(1.0), ["refused a write", "anonymous", "M.Inputs.A", "it takes an operator"]),
        (lambda: client.activate("operator"), ["login by 'operator'"]),
        (lambda: client.call("M.Predict"), ["refused a call", "'operator'", "M.Predict", "BadArgumentsMissing"]),
        (lambda: client.ask("AddNodes"), ["refused AddNodes", "'operator'"]),
        (lambda: client.activate("engineer"), ["login by 'engineer'"]),
        (lambda: client.write(3, "M.SampleCount", ua.VariantType.UInt32), ["'engineer'", "wrote '3'", "M.SampleCount"]),
    ]:
        before = len(audit())
        await outcome(action())
        (line,) = audit()[before:]
        assert all(word in line for word in [where, *words]), line
    assert not any(PASSWORD in line or "wrong word" in line for line in audit())


async def test_text_from_a_client_cannot_forge_a_line(locked, wire, audit):
    served, forged = await locked(), "x'\r\n\u2028\x1b[2Klogin by" + "y" * 5000
    client = await wire(served)
    await outcome(wire(served, who=party(forged[:20].replace("\u2028", ""))))
    await outcome(client.create(ClientDescription=ua.ApplicationDescription(ApplicationUri=forged)))
    named = ua.ApplicationDescription(ApplicationUri=client.who.uri, ApplicationName=ua.LocalizedText(forged))
    await outcome(client.login(forged, ClientDescription=named))
    await client.activate()
    await outcome(client.write(1.0, forged))
    await outcome(client.call(f"M.{forged}"))

    assert len(audit()) == 6
    assert all(line.isprintable() and len(line) < 600 and "login by" in line for line in audit())


async def test_a_changed_account_ends_its_sessions_and_no_others(locked, wire, data_dir):
    served, users = await locked(), Users(data_dir)
    operator, engineer = await (await wire(served)).login("operator"), await (await wire(served)).login("engineer")
    await engineer.subscribe()

    known = users.read()
    users.write(known | {"engineer": dataclasses.replace(known["engineer"], role=Role.OBSERVER)})
    await until(lambda: len(served.app.server.sessions) == 1)

    assert await outcome(engineer.read()) == "BadSessionIdInvalid" and not served.app.server.subscriptions
    assert await outcome((await engineer.login()).write(1.0)) == "BadUserAccessDenied"
    await operator.write(1.0)


async def test_others_are_served_while_a_password_is_hashed(locked, wire, monkeypatch):
    served = await locked()
    healthy, entered, release = await (await wire(served)).login(), threading.Event(), threading.Event()
    monkeypatch.setattr(logins, "password_matches", lambda *_: entered.set() or release.wait(30))

    waiting = asyncio.create_task((await wire(served)).login())
    await until(lambda: entered.is_set())
    await healthy.write(1.0)
    assert not waiting.done()
    release.set()
    await waiting


def test_hashing_lets_go_of_the_interpreter_lock():
    """Older releases of cryptography keep it, and a worker thread then stalls the event loop all the same."""
    user = User("anna", Role.OBSERVER, hash_password(b"secret"))

    def ran_meanwhile():
        done = []
        worker = threading.Thread(target=lambda: done.append(password_matches(user, b"secret")))
        worker.start()  # returns only when the worker lets go
        meanwhile = not done
        worker.join()
        return meanwhile

    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        assert any(ran_meanwhile() for _ in range(20))
    finally:
        sys.setswitchinterval(interval)
