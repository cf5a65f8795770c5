"""Which channels and identities the server accepts, and the endpoints that say so."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from asyncua import ua
from asyncua.crypto import security_policies as policies
from asyncua.ua.status_codes import StatusCodes
from cryptography import x509

from opcua_onnx.access.certificates import Identity, der, thumbprint
from opcua_onnx.access.logins import Logins
from opcua_onnx.access.trust import TrustList
from opcua_onnx.access.users import Role
from opcua_onnx.ua.stack.errors import ServiceError

NONE, SIGN, SIGN_AND_ENCRYPT = 1, 2, 3  # MessageSecurityMode
MODES = {"None": NONE, "Sign": SIGN, "SignAndEncrypt": SIGN_AND_ENCRYPT}
NO_POLICY = policies.SecurityPolicyNone
# The weakest first.
POLICIES = {
    policy.URI: policy
    for policy in (
        policies.SecurityPolicyAes128Sha256RsaOaep,
        policies.SecurityPolicyBasic256Sha256,
        policies.SecurityPolicyAes256Sha256RsaPss,
    )
}
PASSWORD_POLICY = policies.SecurityPolicyBasic256Sha256  # encrypts the password on a channel that has no policy
MAX_ENCRYPTED_OPEN = 4096  # bytes, four times the usual: each block of them costs an RSA decryption


@dataclass(frozen=True, slots=True)
class Credentials:
    """The server's certificate and key, the certificates that it trusts, and its users."""

    identity: Identity
    trust: TrustList
    logins: Logins


@dataclass(frozen=True, slots=True)
class Security:
    """The security settings. The default has no encryption and no accounts, and everyone is an engineer."""

    modes: Collection[int] = (NONE,)
    anonymous: Role | None = Role.ENGINEER
    credentials: Credentials | None = None
    accept_expired: bool = False

    @property
    def certificate(self) -> bytes | None:
        return der(self.credentials.identity.certificate) if self.credentials else None

    def admit_channel(self, uri: str, sent: bytes) -> list[x509.Certificate]:
        """The certificates of a client that may open a channel. Anyone may open one without security, to discover."""
        if uri == NO_POLICY.URI:
            return []
        if uri not in POLICIES or not self.credentials or set(self.modes) == {NONE}:
            raise ServiceError(StatusCodes.BadSecurityPolicyRejected, "that security policy is not offered")
        return self.credentials.trust.admit(sent, self.accept_expired)

    def check_before_decrypting(self, receiver: bytes, size: int) -> None:
        """Before OpenSecureChannel is decrypted. Anyone can send a trusted certificate, since it is public."""
        assert self.credentials
        if receiver.hex().upper() != thumbprint(self.credentials.identity.certificate):
            raise ServiceError(
                StatusCodes.BadSecurityChecksFailed, "the client has another certificate for this server"
            )
        if size > MAX_ENCRYPTED_OPEN:
            raise ServiceError(StatusCodes.BadTcpMessageTooLarge, f"OpenSecureChannel has {size} encrypted bytes")

    def policy(self, uri: str, mode: int | None, certificates: list[x509.Certificate]) -> Any:
        """asyncua's policy object. The mode is not known until the first message has been decrypted with one."""
        if uri == NO_POLICY.URI and mode in (None, NONE):
            return NO_POLICY()
        if uri == NO_POLICY.URI or mode == NONE or (mode is not None and mode not in self.modes):
            raise ServiceError(StatusCodes.BadSecurityModeRejected, "that security mode is not offered")
        assert self.credentials
        own = self.credentials.identity
        chosen = ua.MessageSecurityMode(mode or SIGN_AND_ENCRYPT)
        return POLICIES[uri](certificates[0], own.certificate, own.key, chosen, host_cert_chain=own.issuers)

    def endpoints(self, url: str, application: Any, certificate: bytes) -> list[Any]:
        offered = [(NO_POLICY, NONE)] if NONE in self.modes else []
        offered += [(policy, mode) for mode in sorted(set(self.modes) - {NONE}) for policy in POLICIES.values()]
        return [
            ua.EndpointDescription(
                EndpointUrl=url,
                Server=application,
                ServerCertificate=certificate,
                SecurityMode=ua.MessageSecurityMode(mode),
                SecurityPolicyUri=policy.URI,
                UserIdentityTokens=self._token_policies(policy),
                TransportProfileUri="http://opcfoundation.org/UA-Profile/Transport/uatcp-uasc-uabinary",
                SecurityLevel=0 if mode == NONE else level + 1,
            )
            for level, (policy, mode) in enumerate(offered)
        ]

    def _token_policies(self, policy: Any) -> list[Any]:
        tokens = []
        if self.anonymous:
            tokens.append(ua.UserTokenPolicy(PolicyId="anonymous", TokenType=ua.UserTokenType.Anonymous))
        if self.credentials:
            uri = (PASSWORD_POLICY if policy is NO_POLICY else policy).URI
            name = f"username_{uri.rpartition('#')[2]}"
            tokens.append(ua.UserTokenPolicy(PolicyId=name, TokenType=ua.UserTokenType.UserName, SecurityPolicyUri=uri))
        return tokens
