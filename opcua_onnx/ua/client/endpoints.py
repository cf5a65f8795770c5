"""Which of a server's endpoints to use, and whether its certificate is to be trusted."""

import contextlib
import ipaddress
from typing import Any

from cryptography import x509

from opcua_onnx.access.certificates import extensions_of
from opcua_onnx.access.trust import UntrustedError
from opcua_onnx.ua.client.peer import PeerError, Target
from opcua_onnx.ua.stack.transport.security import MODES, NO_POLICY, NONE, POLICIES, Credentials


def choose_endpoint(target: Target, endpoints: list[Any]) -> Any:
    """The endpoint with the strongest of our policies in the mode asked for."""
    strength = [NO_POLICY.URI, *POLICIES]
    usable = [
        each
        for each in endpoints
        if each.SecurityPolicyUri in strength and (each.EndpointUrl or "").startswith("opc.tcp")
    ]
    if target.mode:
        usable = [each for each in usable if each.SecurityMode == MODES[target.mode]]
    if not usable:
        offered = sorted(
            {f"{each.SecurityMode.name.rstrip('_')} {each.SecurityPolicyUri.rpartition('#')[2]}" for each in endpoints}
        )
        raise PeerError(
            f"does not offer {target.mode or 'any mode'} with a current policy; it has {', '.join(offered)}", True
        )
    plain_first = target.user is None
    return max(
        usable,
        key=lambda e: (plain_first and e.SecurityMode == NONE, e.SecurityMode, strength.index(e.SecurityPolicyUri)),
    )


def security_policy(target: Target, endpoint: Any, credentials: Credentials | None) -> Any:
    if credentials is None:
        raise PeerError("needs a certificate: give a configuration with -c, whose dataDir holds it", True)
    certificate = credentials.trust.admit(endpoint.ServerCertificate or b"", target.accept_expired)[0]
    pinned = [credentials.identity.certificate, *(known for _, known in credentials.trust.certificates("trusted"))]
    if certificate not in pinned and not _names_host(certificate, target.endpoint.host):
        raise UntrustedError(f"its certificate is from a trusted CA, but not for {target.endpoint.host}")
    if endpoint.SecurityMode == NONE:
        return NO_POLICY(certificate)
    own = credentials.identity
    return POLICIES[endpoint.SecurityPolicyUri](
        certificate, own.certificate, own.key, endpoint.SecurityMode, host_cert_chain=own.issuers
    )


def _names_host(certificate: x509.Certificate, host: str) -> bool:
    names = [
        name.value
        for each in extensions_of(certificate)
        if isinstance(each.value, x509.SubjectAlternativeName)
        for name in each.value
    ]
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in names
    return host.lower() in [str(name).lower() for name in names]
