"""Another OPC UA server: where it is, and why it cannot be used."""

from dataclasses import dataclass, field

from asyncua import ua
from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.access.trust import UntrustedError
from opcua_onnx.config.fields import Address
from opcua_onnx.ua.stack.audit import status_name

_ADVICE = {
    StatusCodes.BadSecurityChecksFailed: "it must trust this server's certificate, from pki/own",
    StatusCodes.BadCertificateUntrusted: "it must trust this server's certificate, from pki/own",
    StatusCodes.BadUserAccessDenied: "check the user name and password",
    StatusCodes.BadIdentityTokenRejected: "check the user name and password",
    StatusCodes.BadIdentityTokenInvalid: "check the user name and password",
}


@dataclass(frozen=True, slots=True)
class Target:
    """Where to connect, in which security mode, and as whom."""

    endpoint: Address
    mode: str | None = "None"  # None: without security if that is offered, else the safest mode
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    timeout: float = 5
    accept_expired: bool = False


class PeerError(Exception):
    """Why the other server cannot be used now. The text continues a sentence that begins with its name."""

    def __init__(self, reason: str, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused  # it answered, and asking again soon would not help


class ServiceFaultError(PeerError):
    """It has refused one request. The connection and the session are as good as before."""

    def __init__(self, status: int) -> None:
        super().__init__(f"answered {status_name(status)}")
        self.status = status


class Explained:
    """Turns whatever goes wrong in a block into a PeerError."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, PeerError):
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> PeerError:
        match error:
            case UntrustedError():
                return PeerError(f"is refused: {error}")
            case TimeoutError():
                return PeerError(f"did not answer within {self._timeout:g} s")
            case ua.UaStatusCodeError():
                said, advice = f"answered {status_name(error.code)}", _ADVICE.get(error.code)
                return PeerError(f"{said}; {advice}", refused=True) if advice else PeerError(said)
            case ConnectionRefusedError():
                return PeerError("refuses the connection")
            case ConnectionError():
                return PeerError("closed the connection")
            case OSError():
                return PeerError(f"cannot be reached: {error.strerror or error}")
        # asyncua raises bare exceptions for an answer that it cannot decode or verify.
        return PeerError(f"gave an invalid answer: {error!r:.200}")
