"""Certificates, accounts and clients for a server with a `security` section. Keys are slow to make, and are shared."""

import contextlib
import functools
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from asyncua import Client, ua
from asyncua.crypto import security_policies
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from opcua_onnx.access.users import Role, User, Users
from tests.support.clients import Visitor

POLICIES = {
    "Basic256Sha256": security_policies.SecurityPolicyBasic256Sha256,
    "Aes128_Sha256_RsaOaep": security_policies.SecurityPolicyAes128Sha256RsaOaep,
    "Aes256_Sha256_RsaPss": security_policies.SecurityPolicyAes256Sha256RsaPss,
}
ROLES = ("observer", "operator", "engineer")  # each is also the name of a user
PASSWORD = "Kühl mittel:7"


@functools.cache
def key_of(name, bits=2048):
    return rsa.generate_private_key(65537, bits)


@dataclass(frozen=True)
class Party:
    """An application or a CA."""

    certificate: x509.Certificate
    key: rsa.RSAPrivateKey
    uri: str

    @property
    def der(self):
        return self.certificate.public_bytes(serialization.Encoding.DER)

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self):
        form = serialization.PrivateFormat.PKCS8
        return self.key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())

    @property
    def thumbprint(self):
        return self.certificate.fingerprint(hashes.SHA1()).hex().upper()

    def revocation_list(self, *blocked):
        now = datetime.now(UTC)
        entries = [x509.RevokedCertificateBuilder(p.certificate.serial_number, now).build() for p in blocked]
        builder = x509.CertificateRevocationListBuilder(self.certificate.subject, now, now + timedelta(30), [], entries)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)


@functools.cache
def party(name, issuer=None, ca=False, days=(-1, 365), bits=2048, key=None):
    """Self-signed unless it has an issuer. `days` counts from now. Applications share a key unless they name one."""
    private, uri = key_of(key or (name if ca else "application"), bits), f"urn:test:{name}"
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    start, end = (datetime.now(UTC) + timedelta(day) for day in days)
    signer_name, signer = (issuer.certificate.subject, issuer.key) if issuer else (subject, private)
    usage = x509.KeyUsage(True, not ca, not ca, not ca, False, ca or not issuer, ca, False, False)
    builder = (
        x509.CertificateBuilder(signer_name, subject, private.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.BasicConstraints(ca, None), True)
        .add_extension(usage, True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(private.public_key()), False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False)
    )
    if not ca:
        names = [x509.UniformResourceIdentifier(uri), x509.DNSName("localhost")]
        purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
        builder = builder.add_extension(x509.ExtendedKeyUsage(purposes), False)
    return Party(builder.sign(signer, hashes.SHA256()), private, uri)


@functools.cache
def spelt_out(constraints="3003010100", critical=True):
    """An application whose BasicConstraints has CA:FALSE, which DER would leave out."""
    model = party("drive")
    old = model.certificate
    dates = old.not_valid_before_utc, old.not_valid_after_utc
    builder = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 7, *dates)
    for each in old.extensions:
        if each.oid == x509.BasicConstraints.oid:
            builder = builder.add_extension(x509.UnrecognizedExtension(each.oid, bytes.fromhex(constraints)), critical)
        else:
            builder = builder.add_extension(each.value, each.critical)
    return Party(builder.sign(model.key, hashes.SHA256()), model.key, model.uri)


def the_server():
    return party("server", key="server")


def put(data_dir, path, data):
    """A file under pki/."""
    file = data_dir / "pki" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file


def trust(data_dir, who):
    return put(data_dir, f"trusted/{who.thumbprint}.der", who.der)


@functools.cache
def _password_hash():
    """Far cheaper than the one that `user add` makes, since the tests log in hundreds of times."""
    return Argon2id(salt=bytes(16), length=32, iterations=1, lanes=1, memory_cost=8).derive_phc_encoded(
        PASSWORD.encode()
    )


def add_users(data_dir):
    Users(data_dir).write({name: User(name, Role[name.upper()], _password_hash()) for name in ROLES})


def secure(folder, modes=("SignAndEncrypt",), anonymous="none"):
    """Fills folder/data with `the_server()`, the users in ROLES and trust in `party("client")`.

    Gives the `server` section: `await serve(models, server=secure(tmp_path))`.
    """
    data_dir = folder / "data"
    put(data_dir, "own/certificate.der", the_server().der)
    put(data_dir, "own/key.pem", the_server().key_pem)
    trust(data_dir, party("client"))
    add_users(data_dir)
    return {"security": {"modes": list(modes), "anonymous": anonymous}}


def secured_client(url, who=None, policy="Basic256Sha256", mode="SignAndEncrypt", chain=(), server=None):
    """Not connected yet. `server` is the server's certificate, if that is not `the_server()`'s."""
    client, who = Client(url, timeout=30, watchdog_intervall=60), who or party("client")
    client.application_uri = who.uri
    if mode != "None":
        client.security_policy = POLICIES[policy](
            server or the_server().certificate,
            who.certificate,
            who.key,
            ua.MessageSecurityMode[mode],
            host_cert_chain=[issuer.certificate for issuer in chain],
        )
        client.uaclient.set_security(client.security_policy)
    return client


@contextlib.asynccontextmanager
async def login(url, user="engineer", password=PASSWORD, **security):
    """A Visitor. The user None is anonymous; the other options are those of `secured_client`."""
    client = secured_client(url, **security)
    if user is not None:
        client.set_user(user)
        client.set_password(password)
    async with client:
        yield Visitor(client)
