"""The server's own certificate, and whose it trusts."""

import ipaddress
import os
import socket

import pytest
from cryptography import x509

from opcua_onnx.access.certificates import own_identity, read_identity
from opcua_onnx.access.trust import MAX_REJECTED, TrustList, UntrustedError
from opcua_onnx.config.faults import FaultError
from tests.access.wire import outcome
from tests.support.secured import POLICIES, add_users, login, party, put, secure, trust
from tests.support.waiting import until

ROOT = party("root", ca=True)
LINE = party("line", ROOT, ca=True)
PANEL = party("panel", LINE)


async def test_the_first_start_makes_a_certificate_that_later_starts_keep(serve, models, data_dir):
    served = await serve(models, server={"security": {}})
    own = data_dir / "pki" / "own"
    certificate = x509.load_der_x509_certificate((own / "certificate.der").read_bytes())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {socket.gethostname(), "localhost"} <= set(names.get_values_for_type(x509.DNSName))
    assert ipaddress.ip_address("127.0.0.1") in names.get_values_for_type(x509.IPAddress)
    assert os.name != "posix" or (own / "key.pem").stat().st_mode & 0o777 == 0o600
    assert {path.name for path in own.parent.iterdir()} == {"own", "trusted", "issuers", "rejected"}

    add_users(data_dir), trust(data_dir, party("client"))
    async with login(served.url, server=certificate) as visitor:
        (uri,) = names.get_values_for_type(x509.UniformResourceIdentifier)
        assert {endpoint.Server.ApplicationUri for endpoint in await visitor.client.get_endpoints()} == {uri}
        assert (await visitor.client.get_namespace_array())[1] == uri
    assert own_identity(data_dir, []).certificate == certificate


def test_a_new_certificate_names_the_endpoint_and_spares_a_key_that_was_there(data_dir):
    put(data_dir, "own/key.pem", b"the plant's key")
    certificate = own_identity(data_dir, ["192.0.2.7", "ml.plant.example", "0.0.0.0"]).certificate
    names = {
        str(name.value) for name in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    }
    assert {"192.0.2.7", "ml.plant.example"} <= names and "0.0.0.0" not in names
    assert [path.read_bytes() for path in (data_dir / "pki" / "own").glob("key-*.pem")] == [b"the plant's key"]


async def test_the_plants_own_certificate_may_have_4096_bits_and_a_chain(serve, models, tmp_path, data_dir, caplog):
    section, own, large = secure(tmp_path), party("plant", LINE, days=(-1, 29), bits=4096), party("large", bits=4096)
    put(data_dir, "own/certificate.pem", own.pem + LINE.pem + ROOT.pem)
    key = put(data_dir, "own/key.pem", own.key_pem)
    key.chmod(0o644)
    trust(data_dir, large)
    served = await serve(models, server=section)

    assert os.name != "posix" or key.stat().st_mode & 0o777 == 0o600
    assert f"expires on {own.certificate.not_valid_after_utc:%Y-%m-%d}" in caplog.text
    for policy in POLICIES:
        for who in (party("client"), large):
            async with login(served.url, who=who, policy=policy, server=own.certificate) as visitor:
                assert (await visitor.client.get_namespace_array())[1] == own.uri


@pytest.mark.parametrize(("days", "word"), [(31, None), (29, "expires on"), (-1, "expired on")])
def test_the_warning_begins_30_days_before_the_end(data_dir, days, word):
    own = party("plant", days=(-9, days))
    put(data_dir, "own/certificate.der", own.der), put(data_dir, "own/key.pem", own.key_pem)
    warning = "".join(map(str, TrustList(data_dir, read_identity(data_dir).certificate).expiries()))
    assert word in warning if word else warning == ""


@pytest.mark.parametrize(
    ("certificate", "key", "cause"),
    [
        (b"text", PANEL.key_pem, "not a certificate"),
        (ROOT.der, ROOT.key_pem, "no ApplicationUri"),
        (PANEL.der, ROOT.key_pem, "not the key of certificate.der"),
        (PANEL.der, party("weak", bits=1024).key_pem, "2048 to 4096 bits"),
        (PANEL.der, None, "key.pem"),
    ],
    ids=["text", "a CA", "another key", "a short key", "no key"],
)
def test_an_unusable_certificate_is_reported_and_left_alone(data_dir, certificate, key, cause):
    file = put(data_dir, "own/certificate.der", certificate)
    if key:
        put(data_dir, "own/key.pem", key)
    with pytest.raises(FaultError, match=cause):
        own_identity(data_dir, [])
    assert file.read_bytes() == certificate


LISTS = {"issuers/root.crl": ROOT.revocation_list(), "issuers/line.crl": LINE.revocation_list()}
BY_ROOT = {"trusted/root.der": ROOT.der, "issuers/line.pem": LINE.pem, **LISTS}
OLD_ROOT, APPLICATION = party("root", ca=True, days=(-9, -1)), party("application", key="line")
EXPIRED, EARLY, WEAK = party("old", days=(-9, -1)), party("early", days=(1, 9)), party("weak", bits=1024)
CASES = {
    "empty folders": ({}, [PANEL, LINE, ROOT], "is not trusted"),
    "issuers alone": ({"issuers/all.pem": LINE.pem + ROOT.pem, **LISTS}, [PANEL], "is not trusted"),
    "itself": ({"trusted/certs/panel.pem": PANEL.pem, "trusted/notes.txt": b"text"}, [PANEL], None),
    "its root": (BY_ROOT, [PANEL], None),
    "a chain that it sends": ({"trusted/root.der": ROOT.der, **LISTS}, [PANEL, LINE], None),
    "a gap in the chain": ({"trusted/root.der": ROOT.der, **LISTS}, [PANEL], "is not trusted"),
    "no revocation list": ({"trusted/root.der": ROOT.der}, [PANEL, LINE], "may be revoked"),
    "a broken list": (BY_ROOT | {"issuers/line.crl": b"text"}, [PANEL], "may be revoked"),
    "a list by a namesake": (
        BY_ROOT | {"issuers/line.crl": party("line", ca=True, key="root").revocation_list()},
        [PANEL],
        "may be revoked",
    ),
    "revoked": (BY_ROOT | {"issuers/new.crl": LINE.revocation_list(PANEL)}, [PANEL], "revoked by 'CN=line'"),
    "revoked though trusted": (
        BY_ROOT | {"trusted/panel.der": PANEL.der, "trusted/new.crl": LINE.revocation_list(PANEL)},
        [PANEL],
        "revoked by 'CN=line'",
    ),
    "issuer revoked": (BY_ROOT | {"issuers/root.crl": ROOT.revocation_list(LINE)}, [PANEL], "revoked by 'CN=root'"),
    "issuer expired": (BY_ROOT | {"trusted/root.der": OLD_ROOT.der}, [PANEL], "has an issuer that is valid only"),
    "issuer renewed": (BY_ROOT | {"trusted/old.der": OLD_ROOT.der}, [PANEL], None),
    "a namesake of the CA": (BY_ROOT, [party("panel", party("line", ca=True, key="root"))], "is not trusted"),
    "signed by an application": (
        {"trusted/a.der": APPLICATION.der, "issuers/a.crl": APPLICATION.revocation_list()},
        [party("panel", APPLICATION)],
        "is not trusted",
    ),
    "expired": ({"trusted/a.der": EXPIRED.der}, [EXPIRED], "is valid only"),
    "not yet valid": ({"trusted/a.der": EARLY.der}, [EARLY], "is valid only"),
    "a short key": ({"trusted/a.der": WEAK.der}, [WEAK], "2048 to 4096 bits"),
}


@pytest.mark.parametrize(("files", "sent", "refusal"), CASES.values(), ids=CASES)
def test_the_trust_list_fails_closed(data_dir, files, sent, refusal):
    for path, data in files.items():
        put(data_dir, path, data)
    trust_list, chain = TrustList(data_dir), b"".join(each.der for each in sent)
    if refusal is None:
        assert trust_list.admit(chain)[0] == sent[0].certificate
    else:
        with pytest.raises(UntrustedError, match=refusal):
            trust_list.admit(chain)
    assert [path.read_bytes() for path in trust_list.files("rejected")] == ([sent[0].der] if refusal else [])


def test_the_rejected_folder_keeps_the_newest(data_dir):
    for number in range(MAX_REJECTED + 5):
        os.utime(put(data_dir, f"rejected/{number}.der", b""), (number, number))
    trust_list = TrustList(data_dir)
    for sent in (PANEL.der, PANEL.der, b"", PANEL.der[:200]):
        with pytest.raises(UntrustedError):
            trust_list.admit(sent)
    assert {path.stem for path in trust_list.files("rejected")} == {
        *map(str, range(6, MAX_REJECTED + 5)),
        PANEL.thumbprint,
    }


async def test_trust_and_its_withdrawal_need_no_restart(locked, wire, data_dir, audit):
    served, new, pki = await locked(), party("new"), data_dir / "pki"
    healthy = await (await wire(served)).login()
    assert await outcome(wire(served, who=new)) == "BadSecurityChecksFailed"
    assert f"cert trust {new.thumbprint}" in audit()[-1]

    trusted = (pki / "rejected" / f"{new.thumbprint}.der").rename(pki / "trusted" / "new.der")
    for path, data in {"trusted/root.der": ROOT.der, **LISTS}.items():
        put(data_dir, path, data)
    pinned = await (await wire(served, who=new)).login()
    issued = await (await wire(served, who=PANEL, chain=[LINE])).login(ClientCertificate=PANEL.der + LINE.der)

    trusted.unlink()
    put(data_dir, "issuers/line.crl", LINE.revocation_list(PANEL))
    await until(lambda: pinned.protocol.is_closed and issued.protocol.is_closed)
    assert await outcome(wire(served, who=PANEL, chain=[LINE])) == "BadSecurityChecksFailed"
    await healthy.write(1.0)

    trusted = trust(data_dir, new)  # so briefly that the folder looks the same before and after
    brief = await wire(served, who=new)
    trusted.unlink()
    await until(lambda: brief.protocol.is_closed)
