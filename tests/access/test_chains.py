"""Which chains the trust list admits: the odd certificates of real plants, but none that breaks its CA's limits."""

import ipaddress
import itertools
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding
from cryptography.x509 import DNSName, RFC822Name, verification
from cryptography.x509 import UniformResourceIdentifier as Uri
from cryptography.x509.oid import ExtendedKeyUsageOID, ExtensionOID

from opcua_onnx.access.name_constraints import forbidden_name
from opcua_onnx.access.trust import TrustList, UntrustedError
from tests.access.wire import outcome
from tests.support.secured import Party, key_of, put, trust

URI = "urn:test:panel"
CA = x509.BasicConstraints(True, None)
UNKNOWN = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.3.6.1.4.1.32473.1"), b"\5\0")
POLICY = x509.CertificatePolicies([x509.PolicyInformation(x509.ObjectIdentifier("2.5.29.32.0"), None)])
MAPPINGS = x509.UnrecognizedExtension(ExtensionOID.POLICY_MAPPINGS, b"\x30\0")


def issue(name, issuer=None, critical=(), other=(), key=None, rsa_padding=None):
    """A certificate with no extensions but those given."""
    key, subject = key or key_of(name), x509.Name.from_rfc4514_string(f"CN={name},O=Plant")
    signer_name, signer = (issuer.certificate.subject, issuer.key) if issuer else (subject, key)
    start, end = (datetime.now(UTC) + timedelta(days) for days in (-1, 1))
    builder = x509.CertificateBuilder(signer_name, subject, key.public_key(), x509.random_serial_number(), start, end)
    for extension in (*critical, *other):
        builder = builder.add_extension(extension, extension in critical)
    return Party(builder.sign(signer, hashes.SHA256(), rsa_padding=rsa_padding), key, URI)


def named(issuer, *names, **options):
    return issue("application", issuer, other=[x509.SubjectAlternativeName(names)], **options)


def constrained(permitted, excluded):
    return issue("root", critical=[CA, x509.NameConstraints(permitted or None, excluded or None)])


def install(data_dir, *issuers):
    """Trust the last."""
    trust(data_dir, issuers[-1])
    for number, issuer in enumerate(issuers):
        put(data_dir, f"issuers/{number}.crl", issuer.revocation_list())


def refusal(data_dir, *chain):
    install(data_dir, *chain)
    try:
        TrustList(data_dir).admit(b"".join(each.der for each in chain))
    except UntrustedError as error:
        return str(error)
    return None


def address(text):
    return x509.IPAddress(ipaddress.ip_network(text) if "/" in text else ipaddress.ip_address(text))


def directory(text):
    return x509.DirectoryName(x509.Name.from_rfc4514_string(text))


ODD_APPLICATIONS = {
    "no extensions": {},
    "for servers only": {"critical": [x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])]},
    "marked as a CA": {"other": [CA]},
    "names that DNS would refuse": {"critical": [x509.SubjectAlternativeName([Uri("urn:My PC"), DNSName("PLC_1")])]},
    "an unknown extension": {"other": [UNKNOWN]},
    "a critical policy": {"critical": [POLICY]},
    "a long salt": {"rsa_padding": padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.MAX_LENGTH)},
}
ODD_CAS = {
    "no key usage and no critical extension": {"other": [CA]},
    "1024 bits": {"critical": [CA], "key": key_of("application", 1024)},
    "Brainpool": {"critical": [CA], "key": ec.generate_private_key(ec.BrainpoolP256R1())},
    "critical policies": {"critical": [CA, POLICY, MAPPINGS]},
}


@pytest.mark.parametrize("options", ODD_APPLICATIONS.values(), ids=ODD_APPLICATIONS)
def test_an_odd_application_is_admitted(tmp_path, options):
    root = issue("root", critical=[CA])
    assert refusal(tmp_path / "itself", issue("application", **options)) is None
    assert refusal(tmp_path / "issued", issue("application", root, **options), root) is None


@pytest.mark.parametrize("options", ODD_CAS.values(), ids=ODD_CAS)
def test_an_odd_ca_is_admitted(data_dir, options):
    line = issue("line", root := issue("root", **options), **options)
    assert refusal(data_dir, issue("application", line), line, root) is None


@pytest.mark.parametrize("place", range(3), ids=["application", "intermediate", "root"])
def test_an_unknown_critical_extension_is_refused(data_dir, place):
    root = issue("root", critical=[CA] + [UNKNOWN] * (place == 2))
    line = issue("line", root, [CA] + [UNKNOWN] * (place == 1))
    application = issue("application", line, [UNKNOWN] * (place == 0))
    assert "unknown critical extension 1.3.6.1.4.1.32473.1" in refusal(data_dir, application, line, root)


# A constraint, a name within it and a name outside it.
SUBTREES = [
    (DNSName("plant.example"), DNSName("PLC_1.Plant.example"), DNSName("otherplant.example")),
    (DNSName(".plant.example"), DNSName("a.plant.example."), DNSName("plant.example")),
    (address("10.0.0.0/8"), address("10.1.2.3"), address("::1")),
    (Uri("hmi.example"), Uri("https://HMI.example:1/app"), Uri("https://hmi.example@a.hmi.example")),
    (Uri(".plant.example"), Uri("https://a.plant.example"), Uri("https://a.example/.plant.example")),
    (RFC822Name("plant.example"), RFC822Name("a@plant.example"), RFC822Name("a@b.plant.example")),
    (RFC822Name("a@plant.example"), RFC822Name("a@plant.example"), RFC822Name("b@plant.example")),
]


@pytest.mark.parametrize(("base", "inside", "outside"), SUBTREES)
def test_names_must_be_permitted_and_not_excluded(tmp_path, base, inside, outside):
    for root, good, bad in ((constrained([base], []), inside, outside), (constrained([], [base]), outside, inside)):
        line, folder = issue("line", root, [CA]), tmp_path / root.thumbprint
        assert refusal(folder, named(line, good), line, root) is None
        assert f"'CN=root,O=Plant' with the name '{bad.value}'" in refusal(folder, named(line, good, bad), line, root)


def test_the_subjects_of_the_whole_chain_are_constrained(tmp_path):
    for base, name in (("O=PLANT", None), ("O=Other", "application"), ("CN=application,O=Plant", "line")):
        line = issue("line", root := constrained([directory(base)], []), [CA])
        found = refusal(tmp_path / root.thumbprint, named(line, Uri(URI)), line, root)
        assert f"with the name 'CN={name},O=Plant'" in found if name else found is None


def test_a_name_that_cannot_be_compared_is_refused(data_dir):
    root = constrained([], [Uri(".office.example")])
    assert f"with the name '{URI}'" in refusal(data_dir, named(root, Uri(URI)), root)


def test_host_names_and_addresses_are_judged_as_cryptography_judges_them():
    bases = [*map(DNSName, ("example", "b.example", "a.b.example")), address("10.0.0.0/8")]
    hosts = ("b.example", "A.b.example", "ab.example", "*.b.example", "example.b")
    names = [*map(DNSName, hosts), address("10.0.0.1"), address("11.0.0.1")]
    anything = verification.ExtensionPolicy.permit_all()
    a_ca = anything.require_present(x509.BasicConstraints, verification.Criticality.AGNOSTIC, None)
    policy = verification.PolicyBuilder().extension_policies(ca_policy=a_ca, ee_policy=anything)
    applications = [named(issue("root"), name).certificate for name in names]
    for permitted, excluded in itertools.permutations([[], *([base] for base in bases)], 2):
        root = constrained(permitted, excluded).certificate
        verifier = policy.store(verification.Store([root])).build_client_verifier()
        for application in applications:
            if forbidden_name(application, root) is None:
                verifier.verify(application, [])
            else:
                with pytest.raises(verification.VerificationError):
                    verifier.verify(application, [])


async def test_a_client_that_breaks_its_cas_limits_gets_no_channel(locked, wire, data_dir, audit):
    served, root = await locked(), constrained([DNSName("plant.example")], [])
    install(data_dir, root)
    await (await wire(served, who=named(root, Uri(URI), DNSName("hmi.plant.example")))).login()
    for who, words in (
        (named(root, Uri(URI), DNSName("hmi.office.example")), "breaks the name constraints"),
        (named(root, Uri(URI), critical=[UNKNOWN]), "unknown critical extension"),
    ):
        assert await outcome(wire(served, who=who)) == "BadSecurityChecksFailed"
        assert any(words in line for line in audit())
