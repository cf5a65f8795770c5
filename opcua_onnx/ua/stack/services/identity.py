"""User identity tokens (Part 4, 7.41): anonymous, or a user name with an encrypted password."""

import hmac
from typing import Any

from asyncua import ua
from asyncua.crypto import security_policies, uacrypto
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.logins import TooManyLoginsError
from opcua_onnx.access.users import User
from opcua_onnx.ua.stack import audit
from opcua_onnx.ua.stack.errors import ServiceError
from opcua_onnx.ua.stack.transport.channel import Channel
from opcua_onnx.ua.stack.transport.security import PASSWORD_POLICY, Credentials, Security

MAX_PASSWORD_BLOCKS = 4  # each costs an RSA decryption

_DECRYPT = {
    security_policies.SecurityPolicyBasic256Sha256.AsymmetricEncryptionURI: uacrypto.decrypt_rsa_oaep,
    security_policies.SecurityPolicyAes256Sha256RsaPss.AsymmetricEncryptionURI: uacrypto.decrypt_rsa_oaep_sha256,
}


async def identify(token: Any, security: Security, channel: Channel, nonce: bytes) -> User:
    if isinstance(token, ua.AnonymousIdentityToken) or token == ua.ExtensionObject():
        if security.anonymous is None:
            raise ServiceError(StatusCodes.BadIdentityTokenRejected, "anonymous clients are not let in")
        return User(None, security.anonymous)
    if not isinstance(token, ua.UserNameIdentityToken):
        raise ServiceError(StatusCodes.BadIdentityTokenInvalid, "only user names are supported")
    name = f"user {audit.quoted(token.UserName)}"
    if security.credentials is None:
        raise ServiceError(
            StatusCodes.BadIdentityTokenRejected, f"{name}: without a security section there are no users"
        )
    password = _password(token, channel, security.credentials, nonce, name)
    try:
        logins = security.credentials.logins
        user = await logins.verify(token.UserName or "", password, channel.address, lambda: channel.closed)
    except TooManyLoginsError:
        raise ServiceError(StatusCodes.BadServerTooBusy, f"{name}: too many logins are waiting") from None
    if channel.closed:
        raise ServiceError(StatusCodes.BadSecureChannelClosed, f"{name}: the client left during the login")
    if user is None:
        raise ServiceError(StatusCodes.BadUserAccessDenied, f"{name}: wrong name or password")
    return user


def _password(token: Any, channel: Channel, credentials: Credentials, nonce: bytes, name: str) -> bytes:
    """Unpack a secret of length, password and the session's last nonce (Part 4, 7.41.2.2)."""
    algorithm = channel.policy.AsymmetricEncryptionURI or PASSWORD_POLICY.AsymmetricEncryptionURI
    if token.EncryptionAlgorithm != algorithm:
        raise ServiceError(
            StatusCodes.BadIdentityTokenInvalid, f"{name}: the password is not encrypted as the endpoint asks"
        )
    key, secret = credentials.identity.key, token.Password or b""
    size = key.key_size // 8
    try:
        blocks = range(0, min(len(secret), MAX_PASSWORD_BLOCKS * size), size)
        plain = b"".join(_DECRYPT[algorithm](key, secret[start : start + size]) for start in blocks)
    except ValueError:
        plain = b""
    end = 4 + int.from_bytes(plain[:4], "little")
    if not 4 + len(nonce) <= end <= len(plain) or not hmac.compare_digest(plain[end - len(nonce) : end], nonce):
        raise ServiceError(
            StatusCodes.BadIdentityTokenInvalid, f"{name}: the password was not encrypted for this login"
        )
    return plain[4 : end - len(nonce)]
