"""`opcua-onnx cert`: lists and trusts certificates."""

import re
from pathlib import Path

import click
from cryptography import x509

from opcua_onnx.access.certificates import application_uris, der, parse_certificates, read_identity, thumbprint
from opcua_onnx.access.trust import FOLDERS, TrustList, UntrustedError
from opcua_onnx.cli.options import config_option, console, json_option, print_json, server_config, table
from opcua_onnx.config.faults import Fault, FaultError
from opcua_onnx.system.atomic import write_atomically


@click.group()
def cert() -> None:
    """Manage the trust list. A running server follows at once."""


@cert.command("list")
@config_option
@json_option
def list_certificates(path: Path, as_json: bool) -> None:
    """List the certificates. They are this server's own, the trusted, the issuers' and the rejected."""
    data_dir = server_config(path).data_dir
    own = read_identity(data_dir)
    trust_list = TrustList(data_dir, own.certificate if own else None)
    found = [("own", own.certificate)] if own else []
    found += [(folder, certificate) for folder in FOLDERS for _, certificate in trust_list.certificates(folder)]
    rows = [
        {
            "folder": folder,
            "thumbprint": thumbprint(certificate),
            "subject": certificate.subject.rfc4514_string(),
            "applicationUri": next(iter(application_uris(certificate)), ""),
            "expires": f"{certificate.not_valid_after_utc:%Y-%m-%d}",
        }
        for folder, certificate in found
    ]
    if as_json:
        print_json(rows)
    else:
        headers = ["Folder", "Thumbprint", "Subject", "ApplicationUri", "Expires"]
        console().print(
            table(headers, [list(row.values()) for row in rows]) if rows else "There are no certificates yet."
        )
        for expiry in trust_list.expiries():
            click.echo(f"warning: {expiry}")


@cert.command()
@click.argument("file_or_thumbprint")
@config_option
def trust(file_or_thumbprint: str, path: Path) -> None:
    """Trust a certificate. Give its file, or a rejected one's thumbprint; the first eight digits are enough."""
    trust_list = TrustList(server_config(path).data_dir)
    certificate = _find(file_or_thumbprint, trust_list)
    write_atomically(trust_list.root / "trusted" / f"{thumbprint(certificate)}.der", der(certificate))
    for file, rejected in trust_list.certificates("rejected"):
        if rejected == certificate:
            file.unlink(missing_ok=True)
    click.echo(f"Trusted {certificate.subject.rfc4514_string()!r} ({thumbprint(certificate)}).")
    trust_list.refresh()
    if not application_uris(certificate):  # no application, so a CA
        if not trust_list.revocation_lists(certificate):
            click.echo(
                f"warning: what it has issued is refused until its .crl file is in {trust_list.root / 'issuers'}"
            )
        return
    try:
        trust_list.validate([certificate])
    except UntrustedError as error:
        click.echo(f"warning: it will still be refused, since it {error}")


def _find(given: str, trust_list: TrustList) -> x509.Certificate:
    if Path(given).is_file():
        try:
            return parse_certificates(Path(given).read_bytes())[0]
        except ValueError as error:
            raise FaultError(Fault(given, None, str(error), "Export the certificate as .der or .pem.")) from None
    digits = re.sub("[: ]", "", given).upper()
    known = [certificate for folder in ("rejected", "trusted") for _, certificate in trust_list.certificates(folder)]
    matches = {certificate for certificate in known if len(digits) >= 8 and thumbprint(certificate).startswith(digits)}
    if len(matches) != 1:
        cause = "this is neither a file nor the thumbprint of exactly one rejected certificate"
        raise FaultError(Fault(given, None, cause, "Let the client connect once, then see `opcua-onnx cert list`."))
    return matches.pop()
