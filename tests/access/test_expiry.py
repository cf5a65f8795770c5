"""Peers' certificates that end, and one that spells out CA:FALSE."""

import pytest
from cryptography import x509

from opcua_onnx.access.certificates import extensions_of
from opcua_onnx.access.trust import TrustList, UntrustedError
from tests.support.secured import login, party, put, secure, spelt_out, trust
from tests.support.waiting import until

ROOT = party("root", ca=True)
EXPIRED = party("old panel", days=(-9, -1))


@pytest.mark.parametrize(("constraints", "critical"), [("3003010100", True), ("3006010100020100", False)])
def test_ca_false_spelt_out_reads_as_no_ca(data_dir, constraints, critical):
    drive = spelt_out(constraints, critical)
    with pytest.raises(ValueError, match="EncodedDefault"):
        _ = drive.certificate.extensions
    assert not extensions_of(drive.certificate).get_extension_for_class(x509.BasicConstraints).value.ca
    trust(data_dir, drive)
    assert TrustList(data_dir).admit(drive.der) == [drive.certificate]
    put(data_dir, "issuers/drive.crl", drive.revocation_list())
    with pytest.raises(UntrustedError, match="is not trusted"):
        TrustList(data_dir).admit(party("signed by the drive", drive).der)


async def test_a_client_whose_certificate_spells_out_ca_false_logs_in(locked, data_dir):
    served = await locked()
    trust(data_dir, spelt_out())
    async with login(served.url, who=spelt_out()) as visitor:
        assert await visitor.value("M.Quality") == 0


@pytest.mark.parametrize(("days", "words"), [(31, []), (29, ["expires on"]), (-1, ["expired on"])])
@pytest.mark.parametrize("folder", ["trusted", "issuers"])
def test_the_warning_begins_30_days_before_the_end(data_dir, folder, days, words):
    who = party("peer", ca=folder == "issuers", key="root", days=(-9, days))
    put(data_dir, f"{folder}/peer.der", who.der)
    for expiry, word in zip(TrustList(data_dir).expiries(), words, strict=True):
        assert f"'CN=peer' ({who.thumbprint}) {word}" in expiry.cause
        assert str(data_dir / "pki" / folder) in expiry.remedy


def test_a_ca_that_has_been_renewed_gives_no_warning(data_dir):
    trust(data_dir, party("root", ca=True, days=(-9, 3))), trust(data_dir, ROOT)
    assert TrustList(data_dir).expiries() == []


def test_a_peer_that_is_trusted_through_its_ca_is_warned_of_until_it_comes_with_a_new_one(data_dir, caplog):
    trust(data_dir, ROOT), put(data_dir, "issuers/root.crl", ROOT.revocation_list())
    trust_list, ending = TrustList(data_dir), party("plc", ROOT, days=(-9, 5))
    trust_list.admit(ending.der), trust_list.admit(ending.der)
    assert caplog.text.count(f"({ending.thumbprint}) expires on") == 1
    trust_list.log_expiries()
    assert caplog.text.count(f"({ending.thumbprint}) expires on") == 2
    trust_list.admit(party("plc", ROOT).der)
    assert trust_list.expiries() == []


def test_accept_expired_holds_only_for_the_end_of_a_pinned_certificate(data_dir):
    issued, early = party("issued", ROOT, days=(-9, -1)), party("early", days=(1, 9))
    revoked = party("revoked", ROOT, days=(-9, -1))
    for who in (EXPIRED, ROOT, early, revoked):
        trust(data_dir, who)
    put(data_dir, "issuers/root.crl", ROOT.revocation_list(revoked))
    trust_list = TrustList(data_dir)
    with pytest.raises(UntrustedError, match="set `acceptExpired`"):
        trust_list.admit(EXPIRED.der)
    assert trust_list.admit(EXPIRED.der, accept_expired=True) == [EXPIRED.certificate]
    for who, cause in (
        (issued, "check both clocks$"),
        (early, "check both clocks$"),
        (revoked, "has been revoked"),
        (party("stranger", days=(-9, -1)), "is not trusted"),
    ):
        with pytest.raises(UntrustedError, match=cause):
            trust_list.admit(who.der, accept_expired=True)


async def test_with_accept_expired_a_pinned_client_logs_in_and_stays_when_the_trust_list_changes(
    serve, models, tmp_path, data_dir, wire
):
    settings = secure(tmp_path)
    settings["security"]["acceptExpired"] = True
    trust(data_dir, EXPIRED)
    served = await serve(models, server=settings)
    kept, withdrawn = [await (await wire(served, who=who)).login() for who in (EXPIRED, party("client"))]
    trust(data_dir, party("client")).unlink()
    await until(lambda: withdrawn.protocol.is_closed)
    assert await kept.read("M.Quality") == 0
