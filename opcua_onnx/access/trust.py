"""The trust list: <dataDir>/pki/trusted, issuers and rejected. It fails closed (Part 4, 6.1.3).

Chains are not left to `cryptography.x509.verification`, whose fixed rules are those of the web. It refuses what plants
have in use: CAs with Brainpool, Ed25519 or 1024-bit keys, version 1 certificates, and PSS signatures with a long salt.
"""

import contextlib
import functools
import itertools
import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtensionOID

from opcua_onnx.access.certificates import (
    KEY_BITS,
    MALFORMED,
    MAX_CHAIN,
    application_uris,
    der,
    expiry_notice,
    extensions_of,
    parse_certificates,
    thumbprint,
)
from opcua_onnx.access.name_constraints import forbidden_name
from opcua_onnx.system.atomic import make_folder

MAX_REJECTED = 100
MAX_REMEMBERED = 1000  # peers that are trusted through a CA
FOLDERS = ("trusted", "issuers", "rejected")

_SUFFIXES = (".der", ".pem", ".crt", ".cer", ".crl")  # any other file may be somebody's notes

log = logging.getLogger(__name__)


class UntrustedError(Exception):
    """Why a certificate is refused, and what to do about it."""


class Expiry(NamedTuple):
    """A certificate that is relied on, and that ends within 30 days or has ended."""

    certificate: x509.Certificate
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"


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
        self._damaged: list[Path] = []
        self._issued: dict[tuple[object, ...], x509.Certificate] = {}  # each peer's latest, which no folder holds
        self._announced: set[x509.Certificate] = set()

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
            trusted, issuers = self.certificates("trusted"), self.certificates("issuers")
            self._trusted, self._issuers = ([each for _, each in found] for found in (trusted, issuers))
            read = {path: _read_crl(path) for path in paths if path.suffix.lower() == ".crl"}
            lists = {path: crl for path, crl in read.items() if crl is not None}  # one that revokes nothing is falsy
            self._revocations = list(lists.values())
            intact = {*lists, *dict(trusted), *dict(issuers)}
            self._damaged = [path for path in paths if path not in intact and path.suffix.lower() in _SUFFIXES]
        return self._generation

    def damage(self) -> str:
        """Which files cannot be read; empty if none."""
        self.refresh()
        files = ", ".join(map(str, self._damaged))
        return files and f"{files} cannot be read, so the certificates that depend on that are refused. Copy it again"

    def admit(self, data: bytes, accept_expired: bool = False) -> list[x509.Certificate]:
        """Validate what a peer sent. A refused certificate is kept in the rejected folder, to be trusted from there."""
        try:
            chain = parse_certificates(data)[:MAX_CHAIN]
        except ValueError as error:
            raise UntrustedError(f"its certificate cannot be read: {error}") from None
        try:
            self.refresh()
            self.validate(chain, accept_expired)
        except UntrustedError as error:
            self._reject(chain[0])
            raise UntrustedError(f"{_named(chain[0])} {error}") from None
        self._remember(chain[0])
        return chain

    def relied_on(self) -> list[x509.Certificate]:
        """Our own, the trusted, the issuers, and those admitted through a CA. The one that ends first is first.

        Of those with one subject and key only the latest counts, since a renewed CA may lie beside its old certificate.
        """
        self.refresh()
        known = sorted({*self._trusted, *self._issuers, *self._issued.values(), *filter(None, [self._own])}, key=_end)
        latest = {_holder(each): each for each in known}
        return sorted(latest.values(), key=_end)

    def expiries(self) -> list[Expiry]:
        return [self._expiry(certificate) for certificate in self.relied_on() if expiry_notice(certificate)]

    def log_expiries(self) -> None:
        expiries = self.expiries()
        self._announced = {expiry.certificate for expiry in expiries}
        for expiry in expiries:
            log.warning("%s", expiry)

    def validate(self, sent: list[x509.Certificate], accept_expired: bool = False) -> None:
        """Check a certificate, followed by any issuers that came with it. Raises UntrustedError.

        `accept_expired` holds only for one that is itself in the trusted folder, and then for its issuers too.
        """
        leaf = sent[0]
        key = leaf.public_key()
        if not isinstance(key, rsa.RSAPublicKey) or key.key_size not in KEY_BITS:
            raise UntrustedError("needs an RSA key of 2048 to 4096 bits")
        # A renewed CA keeps its name and key, and its old certificate may still lie beside the new one.
        chain = _chain(leaf, sorted([*self._trusted, *self._issuers, *sent[1:]], key=_out_of_date))
        pinned = leaf in self._trusted or leaf == self._own
        if not pinned and not any(certificate in self._trusted for certificate in chain):
            raise UntrustedError(f"is not trusted; if it should be, run `opcua-onnx cert trust {thumbprint(leaf)}`")
        _check_dates(chain, leaf in self._trusted, accept_expired)
        _check_extensions(chain)
        _check_name_constraints(chain)
        self._check_damage(chain)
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

    def _check_damage(self, chain: list[x509.Certificate]) -> None:
        """A file that cannot be read must not undo a revocation, not even that of a certificate in `trusted`."""
        if not self._damaged:
            return
        top = chain[-1]
        for crl in self._revocations if top.issuer != top.subject else ():  # its issuer's may be the damaged file
            if crl.issuer == top.issuer and any(entry.serial_number == top.serial_number for entry in crl):
                raise UntrustedError(f"has been revoked by {top.issuer.rfc4514_string()[:200]!r}")
        if len(chain) > 1 and (lists := [path for path in self._damaged if path.suffix.lower() == ".crl"]):
            # A damaged list names no CA. It is taken for that of a CA which has none, and else may be any CA's newest.
            known = {*self._trusted, *self._issuers}
            without = {_holder(each) for each in known if _is_ca(each) and not self.revocation_lists(each)}
            if len(lists) > len(without) or not all(map(self.revocation_lists, chain[1:])):
                raise UntrustedError(f"may be revoked: {lists[0]} cannot be read; copy it again, or delete it")

    def _remember(self, certificate: x509.Certificate) -> None:
        """A link may stay up for years, and its peer's certificate is not shown again until it reconnects."""
        peer = certificate.subject, *application_uris(certificate)
        self._issued.pop(peer, None)
        if certificate in self._trusted or certificate == self._own:
            return
        self._issued[peer] = certificate
        if len(self._issued) > MAX_REMEMBERED:
            del self._issued[next(iter(self._issued))]
        if expiry_notice(certificate) and certificate not in self._announced and len(self._announced) < MAX_REMEMBERED:
            self._announced.add(certificate)
            log.warning("%s", self._expiry(certificate))

    def _expiry(self, certificate: x509.Certificate) -> Expiry:
        remedy = "Have its CA issue a new one."
        if certificate == self._own:
            remedy = f"It is this server's: replace it in {self.root / 'own'}, or empty that folder, and restart."
        elif certificate in self._trusted or certificate in self._issuers:
            folder = self.root / ("trusted" if certificate in self._trusted else "issuers")
            remedy = f"Have it renewed, put the new one in {folder}, and delete the old one there."
            if certificate in self._trusted and application_uris(certificate):
                remedy += " If it cannot be renewed, `acceptExpired` under `security` keeps it in use."
        return Expiry(certificate, f"{_named(certificate)} {expiry_notice(certificate)}", remedy)

    def _reject(self, certificate: x509.Certificate) -> None:
        try:
            self.create_folders()
            (self.root / "rejected" / f"{thumbprint(certificate)}.der").write_bytes(der(certificate))
            for path in sorted(self.files("rejected"), key=lambda path: path.stat().st_mtime_ns)[:-MAX_REJECTED]:
                path.unlink()
        except OSError as error:
            log.error("cannot keep a rejected certificate in %s: %s", self.root / "rejected", error.strerror)


def _named(certificate: x509.Certificate) -> str:
    return f"the certificate {certificate.subject.rfc4514_string()[:200]!r} ({thumbprint(certificate)})"


def _is_ca(certificate: x509.Certificate) -> bool:
    """Some applications' own certificates say CA:TRUE too."""
    constraints = [each.value for each in extensions_of(certificate) if isinstance(each.value, x509.BasicConstraints)]
    return any(each.ca for each in constraints) and not application_uris(certificate)


def _end(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_after_utc


@functools.lru_cache(2 * MAX_REMEMBERED)  # the status page asks at each refresh
def _holder(certificate: x509.Certificate) -> tuple[object, ...]:
    """What a renewal keeps."""
    key = x509.SubjectKeyIdentifier.from_public_key(certificate.public_key()).digest
    return certificate.subject.public_bytes(), key, *application_uris(certificate)


def _check_dates(chain: list[x509.Certificate], pinned: bool, accept_expired: bool) -> None:
    for certificate in filter(_out_of_date, chain):
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        may_be_accepted = pinned and end < datetime.now(UTC)
        if not (may_be_accepted and accept_expired):
            whose = "" if certificate is chain[0] else "has an issuer that "
            raise UntrustedError(
                f"{whose}is valid only from {start:%Y-%m-%d} to {end:%Y-%m-%d}; check both clocks"
                + (", and renew it or set `acceptExpired` under `security`" if may_be_accepted else "")
            )


def _check_extensions(chain: list[x509.Certificate]) -> None:
    for certificate in chain:
        whose = "" if certificate is chain[0] else "has an issuer that "
        for extension in extensions_of(certificate):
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
        constraints = extensions_of(issuer).get_extension_for_class(x509.BasicConstraints).value
        algorithm = certificate.signature_hash_algorithm
    except (InvalidSignature, x509.ExtensionNotFound, *MALFORMED):
        return False
    usages = [extension.value for extension in extensions_of(issuer) if isinstance(extension.value, x509.KeyUsage)]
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
