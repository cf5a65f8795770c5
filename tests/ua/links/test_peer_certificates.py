"""PLCs whose certificates have expired, or are not quite DER."""

from tests.support.plcs import link
from tests.support.secured import party, spelt_out, trust
from tests.support.waiting import until
from tests.ua.links.test_security import INPUTS, TIMED, secure_plc


async def test_accept_expired_holds_for_its_own_link_alone(serve, plc, doubler, tmp_path):
    secure_plc(plc, tmp_path, expired := party("old plc", days=(-9, -1)), "SignAndEncrypt")
    trust(tmp_path / "data", expired)
    strict = {"mode": "SignAndEncrypt"}
    plcs = {"P": link(plc, INPUTS, security=strict | {"acceptExpired": True}), "Q": link(plc, security=strict)}
    served = await serve({"M": doubler(**TIMED)}, plcs=plcs)
    await served.wait_for("M.Outputs.X", 3.0)
    await until(lambda: "set `acceptExpired`" in served.app.links[1].error.value)


async def test_a_pinned_certificate_may_spell_out_ca_false(serve, plc, doubler, tmp_path):
    secure_plc(plc, tmp_path, spelt_out(), "SignAndEncrypt")
    trust(tmp_path / "data", spelt_out())
    served = await serve({"M": doubler(**TIMED)}, plcs={"P": link(plc, INPUTS, security={"mode": "SignAndEncrypt"})})
    await served.wait_for("M.Outputs.X", 3.0)
