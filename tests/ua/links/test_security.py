import pytest
from asyncua import ua

from opcua_onnx.access.certificates import own_identity
from opcua_onnx.access.logins import Logins
from opcua_onnx.access.trust import TrustList
from opcua_onnx.access.users import Role, Users
from opcua_onnx.core.tag import Clock
from opcua_onnx.system.timers import SYSTEM_CLOCK
from opcua_onnx.ua.stack.transport.security import MODES, NO_POLICY, Credentials, Security
from tests.support.plcs import link
from tests.support.secured import PASSWORD, add_users, party, put, the_server, trust
from tests.support.waiting import until

INPUTS = ["M.Inputs.A", "M.Inputs.B"]
TIMED = {"collect": {"every": "20ms"}, "run": {"everyCollects": 1}}


def give_identity(data_dir, who):
    put(data_dir, "own/certificate.der", who.der)
    put(data_dir, "own/key.pem", who.key_pem)


def secure_plc(plc, folder, who, mode, kind=Security):
    """The PLC becomes `who`, and trusts the server in `folder`."""
    data_dir = folder / "plc"
    give_identity(folder / "data", the_server())
    give_identity(data_dir, who)
    trust(data_dir, the_server())
    add_users(data_dir)
    credentials = Credentials(own_identity(data_dir, []), TrustList(data_dir), Logins(Users(data_dir)))
    plc.server.security = kind((MODES[mode],), Role.ENGINEER, credentials)


async def test_the_secure_channel_is_renewed_without_a_break(serve, plc, doubler, tmp_path, monkeypatch):
    monkeypatch.setattr("opcua_onnx.ua.stack.transport.channel.TOKEN_LIFETIMES", (200, 200))
    now = SYSTEM_CLOCK.monotonic()
    plc.server.clock = Clock(lambda: now, SYSTEM_CLOCK.wall)  # so that a loaded machine does not let a token run out
    secure_plc(plc, tmp_path, party("plc"), "SignAndEncrypt")
    trust(tmp_path / "data", party("plc"))
    settings = link(plc, INPUTS, ["M.Outputs.X", "M.Quality"], security={"mode": "SignAndEncrypt"}, poll="1ms")
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": settings})
    await until(lambda: plc.get("Quality") == [192])

    (channel,) = [channel for channel in plc.server.channels if channel.sessions]
    first, errors = channel._secure.security_token.TokenId, await served.value("M.ErrorCount")
    await until(lambda: channel._secure.security_token.TokenId >= first + 3)
    plc.set("A", 5.0)
    await until(lambda: plc.get("X") == [10.0])
    assert await served.values("Plcs.P.ReconnectCount", "M.ErrorCount") == [0, errors]


async def test_a_certificate_from_a_trusted_ca_must_name_the_host(serve, plc, doubler, tmp_path):
    ca = party("plant-ca", ca=True)
    secure_plc(plc, tmp_path, party("plc", issuer=ca), "Sign")
    trust(tmp_path / "data", ca)
    put(tmp_path / "data", "trusted/ca.crl", ca.revocation_list())
    named = link(plc, INPUTS, security={"mode": "Sign"}, endpoint=f"opc.tcp://localhost:{plc.port}")
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": named, "Q": link(plc, security={"mode": "Sign"})})

    await served.wait_for("M.Outputs.X", 3.0)
    await until(lambda: "from a trusted CA, but not for 127.0.0.1" in served.app.links[1].error.value)


@pytest.mark.parametrize(("mode", "uri"), [("None", NO_POLICY.URI), ("None", None), ("Sign", NO_POLICY.URI)])
async def test_a_password_is_never_sent_in_clear(serve, plc, doubler, tmp_path, monkeypatch, mode, uri):
    class Careless(Security):
        def _token_policies(self, policy):
            return [ua.UserTokenPolicy(PolicyId="user", TokenType=ua.UserTokenType.UserName, SecurityPolicyUri=uri)]

    secure_plc(plc, tmp_path, party("plc"), mode, Careless)
    trust(tmp_path / "data", party("plc"))
    monkeypatch.setenv("PLC_PASSWORD", PASSWORD)
    security = {"mode": mode, "user": "operator", "passwordEnv": "PLC_PASSWORD"}
    served = await serve({"M": doubler()}, plcs={"P": link(plc, INPUTS, security=security)})

    await until(lambda: "would get the password in clear" in served.app.links[0].error.value)
    assert not plc.server.sessions
    assert plc.server.counts["RejectedRequestsCount"] == 0  # it would have refused one that came in clear
