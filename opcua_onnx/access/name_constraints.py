"""The names that a CA may issue certificates for (RFC 5280, 4.2.1.10).

`cryptography.x509.verification` refuses a constraint on URIs, a critical one on directory names and one with a leading
dot, even where the names keep to it. The tests compare this module with it on the other forms.
"""

from urllib.parse import urlsplit

from cryptography import x509

from opcua_onnx.access.certificates import extensions_of


def forbidden_name(certificate: x509.Certificate, ca: x509.Certificate) -> str | None:
    """A name in the certificate that the CA's constraints do not allow. So is one that cannot be compared with them."""
    try:
        constraints = extensions_of(ca).get_extension_for_class(x509.NameConstraints).value
    except x509.ExtensionNotFound:
        return None
    for name in _names(certificate):
        permitted = [base for base in constraints.permitted_subtrees or () if _kind(base) == _kind(name)]
        excluded = [base for base in constraints.excluded_subtrees or () if _kind(base) == _kind(name)]
        try:
            if (not permitted or any(_within(name, base) for base in permitted)) and not any(
                _within(name, base) or _wildcard_covers(name, base) for base in excluded
            ):
                continue
        except ValueError:
            pass
        return name.value.rfc4514_string() if isinstance(name, x509.DirectoryName) else str(name.value)
    return None


def _names(certificate: x509.Certificate) -> list[x509.GeneralName]:
    names: list[x509.GeneralName] = [x509.DirectoryName(certificate.subject)] if certificate.subject.rdns else []
    for extension in extensions_of(certificate):
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names += extension.value
    return names


def _kind(name: x509.GeneralName) -> object:
    return name.type_id if isinstance(name, x509.OtherName) else type(name)


def _within(name: x509.GeneralName, base: x509.GeneralName) -> bool:
    """Raises ValueError if the two cannot be compared."""
    match name:
        case x509.IPAddress():
            return name.value in base.value
        case x509.DirectoryName():
            return _parts(name.value)[: len(base.value.rdns)] == _parts(base.value)
        case x509.DNSName():
            return not base.value or _on_host(name.value, base.value) or _on_host(name.value, f".{base.value}")
        case x509.UniformResourceIdentifier() if host := urlsplit(name.value).hostname:  # a URN has none
            return _on_host(host, base.value)
        case x509.RFC822Name():
            return _on_host(name.value if "@" in base.value else name.value.rpartition("@")[2], base.value)
    raise ValueError


def _on_host(host: str, base: str) -> bool:
    """A base with a leading dot stands for the hosts below it."""
    host, base = host.lower().removesuffix("."), base.lower().removesuffix(".")
    return host.endswith(base) if base.startswith(".") else host == base


def _wildcard_covers(name: x509.GeneralName, base: x509.GeneralName) -> bool:
    return isinstance(name, x509.DNSName) and _on_host(name.value, f"*.{base.value.partition('.')[2]}")


def _parts(name: x509.Name) -> list[set[tuple[x509.ObjectIdentifier, str]]]:
    """Case and repeated spaces make no difference (RFC 5280, 7.1)."""
    return [{(part.oid, " ".join(str(part.value).casefold().split())) for part in rdn} for rdn in name.rdns]
