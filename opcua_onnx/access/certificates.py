"""X.509 certificates, and this server's own in <dataDir>/pki/own (Part 6, 6.2.2)."""

import contextlib
import functools
import ipaddress
import logging
import os
import re
import socket
import struct
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from opcua_onnx.config.faults import Fault, FaultError
from opcua_onnx.system.atomic import write_atomically

VALID_FOR = timedelta(days=3650)
WARN_BEFORE = timedelta(days=30)
MAX_CHAIN = 8
KEY_BITS = range(2048, 4097)  # what the three security policies allow

# What cryptography raises for bytes that only look like a certificate.
MALFORMED = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)

# A BasicConstraints extension, up to the value of a cA that is spelt out as false.
_EXPLICIT_CA_FALSE = re.compile(rb"(\x06\x03\x55\x1d\x13(?:\x01\x01\xff)?\x04.\x30.\x01\x01)\x00", re.DOTALL)

log = logging.getLogger(__name__)


def default_application_uri() -> str:
    return f"urn:{quote(socket.gethostname())}:opcua-onnx"


def parse_certificates(data: bytes) -> list[x509.Certificate]:
    """PEM, or DER certificates one after another, as OPC UA sends a chain. ValueError if there is none."""
    try:
        chain = x509.load_pem_x509_certificates(data) if b"-----BEGIN" in data and data[:2] != b"\x30\x82" else []
        while data[:2] == b"\x30\x82" and len(chain) < MAX_CHAIN:
            end = 4 + int.from_bytes(data[2:4])
            chain.append(x509.load_der_x509_certificate(data[:end]))
            data = data[end:]
        for certificate in chain:  # these are parsed late, and must not fail then
            _ = certificate.subject, certificate.issuer, extensions_of(certificate), certificate.public_key()
    except MALFORMED as error:
        raise ValueError(str(error)) from None
    if not chain:
        raise ValueError("not a certificate in DER or PEM form")
    return chain


def der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def extensions_of(certificate: x509.Certificate) -> x509.Extensions:
    """Use this for `certificate.extensions`, which raises where CA:FALSE is spelt out, as some devices do.

    DER leaves a default out. So the others are read from a copy that says CA:TRUE, and which is used for nothing else.
    """
    try:
        return certificate.extensions
    except ValueError:
        copy, count = _EXPLICIT_CA_FALSE.subn(lambda found: found[1] + b"\xff", der(certificate))
        if count != 1:
            raise
    not_a_ca = x509.BasicConstraints(ca=False, path_length=None)
    extensions: list[x509.Extension[Any]] = [
        x509.Extension(each.oid, each.critical, not_a_ca) if each.oid == not_a_ca.oid else each
        for each in x509.load_der_x509_certificate(copy).extensions
    ]
    return x509.Extensions(extensions)


def expiry_notice(certificate: x509.Certificate) -> str:
    """Such as "expires on 2031-05-04", from 30 days before that. Empty until then."""
    end, now = certificate.not_valid_after_utc, datetime.now(UTC)
    return "" if end - now > WARN_BEFORE else f"{'expires' if end > now else 'expired'} on {end:%Y-%m-%d}"


def thumbprint(certificate: x509.Certificate) -> str:
    """SHA-1, since that is the one that OPC UA tools show. It only names; trust compares whole certificates."""
    return certificate.fingerprint(hashes.SHA1()).hex().upper()


def application_uris(certificate: x509.Certificate) -> list[str]:
    try:
        names = extensions_of(certificate).get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    return names.get_values_for_type(x509.UniformResourceIdentifier)


@dataclass(frozen=True, slots=True)
class Identity:
    """This server's certificate with its issuers and private key, and the files that they came from."""

    certificate: x509.Certificate
    issuers: list[x509.Certificate]
    key: rsa.RSAPrivateKey
    certificate_file: Path
    key_file: Path

    @property
    def application_uri(self) -> str:
        return application_uris(self.certificate)[0]


def read_identity(data_dir: Path) -> Identity | None:
    """None if there is no certificate yet. A plant's own may be in PEM form, with its issuers."""
    folder = data_dir / "pki" / "own"
    path = next((path for path in (folder / "certificate.pem", folder / "certificate.der") if path.exists()), None)
    if path is None:
        return None
    file = path
    try:
        certificate, *issuers = parse_certificates(path.read_bytes())
        if not application_uris(certificate):
            raise ValueError("it has no ApplicationUri among its subject alternative names")
        file = folder / "key.pem"
        key = serialization.load_pem_private_key(file.read_bytes(), None)
        if not isinstance(key, rsa.RSAPrivateKey) or key.key_size not in KEY_BITS:
            raise ValueError("it is not an RSA key of 2048 to 4096 bits")
        if key.public_key() != certificate.public_key():
            raise ValueError(f"it is not the key of {path.name}")
    except PermissionError as error:
        raise FaultError(Fault(str(file), None, error.strerror or "", "Run this as the server's user.")) from None
    except (OSError, *MALFORMED) as error:
        remedy = f"Put a certificate and its unencrypted PEM key in {folder}, or empty that folder to have them made."
        raise FaultError(Fault(str(file), None, getattr(error, "strerror", None) or str(error), remedy)) from None
    return Identity(certificate, issuers, key, path, file)


def own_identity(data_dir: Path, hosts: list[str]) -> Identity:
    """The server's certificate and key, made now if there are none."""
    if (identity := read_identity(data_dir)) is None:
        key = rsa.generate_private_key(65537, 2048)
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        key_file = data_dir / "pki" / "own" / "key.pem"
        if key_file.exists():  # it may be a plant's own, whose certificate is still on its way
            key_file.replace(key_file.with_name(f"key-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.pem"))
        write_atomically(key_file, pem, private=True)
        certificate = _self_signed(key, default_application_uri(), [*hosts, *_machine_names()])
        write_atomically(key_file.with_name("certificate.der"), der(certificate))
        identity = read_identity(data_dir)
    assert identity
    if os.name == "posix" and identity.key_file.stat().st_mode & 0o077:
        try:
            identity.key_file.chmod(0o600)
        except OSError:  # a read-only mount, or another's file
            log.warning("%s can be read by others than its owner: give it the mode 0600", identity.key_file)
    return identity


@functools.cache
def start_making_temporary_key() -> Future[rsa.RSAPrivateKey]:
    """One for the process, and never stored. It takes a tenth of a second, which can pass while the models load."""
    pool = ThreadPoolExecutor(1)
    key = pool.submit(rsa.generate_private_key, 65537, 2048)
    pool.shutdown(wait=False)
    return key


@functools.lru_cache(8)
def temporary_certificate(application_uri: str, host: str) -> bytes:
    """What an open server offers, in DER form. It secures nothing."""
    return der(_self_signed(start_making_temporary_key().result(), application_uri, [host]))


def _interface_addresses() -> list[str]:
    """On Linux the host name often resolves to loopback alone, and clients look for the address that they dialled."""
    found = []
    if sys.platform == "linux":
        import fcntl

        get_address = 0x8915  # SIOCGIFADDR
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as handle:
            for _, name in socket.if_nameindex():
                with contextlib.suppress(OSError):  # it has no IPv4 address
                    answer = fcntl.ioctl(handle, get_address, struct.pack("40s", os.fsencode(name)))
                    found.append(socket.inet_ntoa(answer[20:24]))
    return found


def _machine_names() -> list[str]:
    """This may ask DNS, and so be slow."""
    known = _interface_addresses()
    with contextlib.suppress(OSError, UnicodeError):
        for *_, full_name, place in socket.getaddrinfo(socket.gethostname(), None, flags=socket.AI_CANONNAME):
            known += filter(None, (full_name, str(place[0]).split("%")[0]))
    return known


def _host_names(hosts: list[str]) -> list[x509.GeneralName]:
    names: list[x509.GeneralName] = []
    for host in dict.fromkeys([socket.gethostname(), *hosts, "localhost", "127.0.0.1", "::1"]):
        try:
            if not (address := ipaddress.ip_address(host)).is_unspecified:
                names.append(x509.IPAddress(address))
        except ValueError:
            with contextlib.suppress(UnicodeError):  # no name that DNS could hold
                names.append(x509.DNSName(host.encode("idna").decode()))
    return names


def _self_signed(key: rsa.RSAPrivateKey, application_uri: str, hosts: list[str]) -> x509.Certificate:
    name = x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, f"opcua-onnx@{socket.gethostname()}"[:64]),
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, "opcua-onnx"),
        ]
    )
    names = [x509.UniformResourceIdentifier(application_uri), *_host_names(hosts)]
    usage = x509.KeyUsage(True, True, True, True, False, True, False, False, False)  # signing, encryption, itself
    start = datetime.now(UTC) - timedelta(days=1)  # PLC clocks lag
    return (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), start, start + VALID_FOR)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
