"""The trust list: <dataDir>/pki/trusted, issuers and rejected. It fails closed (Part 4, 6.1.3).

Chains are not left to `cryptography.x509.verification`, whose fixed rules are those of the web. It refuses what plants
have in use: CAs with Brainpool, Ed25519 or 1024-bit keys, version 1 certificates, and PSS signatures with a long salt.
"""

import contextlib
import itertools
import logging
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtensionOID

from opcua_onnx.access.certificates import KEY_BITS, MALFORMED, MAX_CHAIN, der, parse_certificates, thumbprint
from opcua_onnx.access.name_constraints import forbidden_name
from opcua_onnx.system.atomic import make_folder

MAX_REJECTED = 100
FOLDERS = ("trusted", "issuers", "rejected")

log = logging.getLogger(__name__)


class UntrustedError(Exception):
    """Why a certificate is refused, and what to do about it."""


class TrustList:
    """Decides whether a peer's certificate is trusted, by the files in the folders as they are now."""

    def __init__(self, data_dir: Path, own: x509.Certificate | None = None) -> None:
        """`own` is trusted, though nothing that it has issued: whoever can read its key is this server's user."""
        self.root, self._own = data_dir / "pki", own
        self._stamp: object = None
        self._generation = 0
        self._trusted: list[x509.Certificate] = []
        self._issuers: list[x509.Certificate] = []
        self._revocations: list[x509.CertificateRevocationList] = []

    def create_folders(self) -> None:
        for folder in FOLDERS:
            make_folder(self.root / folder)

    def files(self, folder: str) -> list[Path]:
        return sorted(path for path in (self.root / folder).rglob("[!.]*") if path.is_file())

    def certificates(self, folder: str) -> list[tuple[Path, x509.Certificate]]:
        found = []
        for path in self.files(folder):
            try:
                if path.suffix.lower() != ".crl":
                    found += [(path, certificate) for certificate in parse_certificates(path.read_bytes())]
            except (OSError, ValueError) as error:
                log.warning("ignoring %s: %s", path, error)
        return found

    def refresh(self) -> int:
        """Read the folders again if they have changed. The result grows whenever they have."""
        paths = self.files("trusted") + self.files("issuers")
        stamp = []
        for path in paths:
            with contextlib.suppress(OSError):
                status = path.stat()
                stamp.append((path, status.st_mtime_ns, status.st_ctime_ns, status.st_size))
        if stamp != self._stamp:
            self._stamp, self._generation = stamp, self._generation + 1
            self._trusted = [certificate for _, certificate in self.certificates("trusted")]
            self._issuers = [certificate for _, certificate in self.certificates("issuers")]
            lists = [_read_crl(path) for path in paths if path.suffix.lower() == ".crl"]
            self._revocations = [crl for crl in lists if crl is not None]  # one that revokes nothing is falsy
        return self._generation

    def admit(self, data: bytes) -> list[x509.Certificate]:
        """Validate what a peer sent. A refused certificate is kept in the rejected folder, to be trusted from there."""
        try:
            chain = parse_certificates(data)[:MAX_CHAIN]
        except ValueError as error:
            raise UntrustedError(f"its certificate cannot be read: {error}") from None
        try:
            self.refresh()
            self.validate(chain)
        except UntrustedError as error:
            self._reject(chain[0])
            subject = chain[0].subject.rfc4514_string()[:200]
            raise UntrustedError(f"the certificate {subject!r} ({thumbprint(chain[0])}) {error}") from None
        return chain

    def validate(self, sent: list[x509.Certificate]) -> None:
        """Check a certificate, followed by any issuers that came with it. Raises UntrustedError."""
        leaf = sent[0]
        key = leaf.public_key()
        if not isinstance(key, rsa.RSAPublicKey) or key.key_size not in KEY_BITS:
            raise UntrustedError("needs an RSA key of 2048 to 4096 bits")
        # A renewed CA keeps its name and key, and its old certificate may still lie beside the new one.
        chain = _chain(leaf, sorted([*self._trusted, *self._issuers, *sent[1:]], key=_out_of_date))
        pinned = leaf in self._trusted or leaf == self._own
        if not pinned and not any(certificate in self._trusted for certificate in chain):
            raise UntrustedError(f"is not trusted; if it should be, run `opcua-onnx cert trust {thumbprint(leaf)}`")
        _check_dates_and_extensions(chain)
        _check_name_constraints(chain)
        for certificate, issuer in itertools.pairwise(chain):
            lists = self.revocation_lists(issuer)
            name = issuer.subject.rfc4514_string()[:200]
            if lists and certificate.serial_number < 0:
                raise UntrustedError(f"has a negative serial number: have {name!r} issue it again")
            if any(
                crl.get_revoked_certificate_by_serial_number(certificate.serial_number) is not None for crl in lists
            ):
                raise UntrustedError(f"has been revoked by {name!r}")
            if not lists and not pinned:
                raise UntrustedError(f"may be revoked: put the .crl file of {name!r} in {self.root / 'issuers'}")

    def revocation_lists(self, issuer: x509.Certificate) -> list[x509.CertificateRevocationList]:
        return [crl for crl in self._revocations if _signed(crl, issuer)]

    def _reject(self, certificate: x509.Certificate) -> None:
        try:
            self.create_folders()
            (self.root / "rejected" / f"{thumbprint(certificate)}.der").write_bytes(der(certificate))
            for path in sorted(self.files("rejected"), key=lambda path: path.stat().st_mtime_ns)[:-MAX_REJECTED]:
                path.unlink()
        except OSError as error:
            log.error("cannot keep a rejected certificate in %s: %s", self.root / "rejected", error.strerror)


def _check_dates_and_extensions(chain: list[x509.Certificate]) -> None:
    for certificate in chain:
        whose = "" if certificate is chain[0] else "has an issuer that "
        if _out_of_date(certificate):
            start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
            raise UntrustedError(f"{whose}is valid only from {start:%Y-%m-%d} to {end:%Y-%m-%d}; check both clocks")
        for extension in certificate.extensions:
            # Policy mappings are standard, though cryptography has no class for them, and no policy is required here.
            known = extension.oid == ExtensionOID.POLICY_MAPPINGS
            if extension.critical and isinstance(extension.value, x509.UnrecognizedExtension) and not known:
                oid = extension.oid.dotted_string
                raise UntrustedError(f"{whose}has the unknown critical extension {oid}; have it issued without that")


def _check_name_constraints(chain: list[x509.Certificate]) -> None:
    """A CA's constraints bind every certificate below it, except a CA's own renewal (RFC 5280, 6.1.3)."""
    for certificate, ca in itertools.combinations(chain, 2):
        renewal = certificate is not chain[0] and certificate.subject == certificate.issuer
        if not renewal and (name := forbidden_name(certificate, ca)) is not None:
            raise UntrustedError(
                f"breaks the name constraints of {ca.subject.rfc4514_string()[:200]!r} with the name {name[:200]!r};"
                " have it issued without that name"
            )


def _out_of_date(certificate: x509.Certificate) -> bool:
    return not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def _chain(leaf: x509.Certificate, known: list[x509.Certificate]) -> list[x509.Certificate]:
    """From the leaf to a root, or as far as the issuers are known."""
    chain = [leaf]
    while len(chain) < MAX_CHAIN and not _issued(chain[-1], chain[-1], 0):
        issuer = next((ca for ca in known if ca not in chain and _issued(ca, chain[-1], len(chain) - 1)), None)
        if issuer is None:
            break
        chain.append(issuer)
    return chain


def _issued(issuer: x509.Certificate, certificate: x509.Certificate, intermediates: int) -> bool:
    """Only a CA counts: trusting one application does not trust whatever it signs."""
    try:
        certificate.verify_directly_issued_by(issuer)
        constraints = issuer.extensions.get_extension_for_class(x509.BasicConstraints).value
        algorithm = certificate.signature_hash_algorithm
    except (InvalidSignature, x509.ExtensionNotFound, *MALFORMED):
        return False
    usages = [extension.value for extension in issuer.extensions if isinstance(extension.value, x509.KeyUsage)]
    return (
        constraints.ca
        and (constraints.path_length is None or intermediates <= constraints.path_length)
        and all(usage.key_cert_sign for usage in usages)
        and (algorithm is None or algorithm.digest_size >= 32)
    )


def _signed(crl: x509.CertificateRevocationList, issuer: x509.Certificate) -> bool:
    return crl.issuer == issuer.subject and crl.is_signature_valid(issuer.public_key())  # type: ignore[arg-type]


def _read_crl(path: Path) -> x509.CertificateRevocationList | None:
    try:
        data = path.read_bytes()
        return x509.load_pem_x509_crl(data) if b"-----BEGIN" in data else x509.load_der_x509_crl(data)
    except (OSError, *MALFORMED) as error:
        log.warning("ignoring %s: %s", path, error)
        return None
