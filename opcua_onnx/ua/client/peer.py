"""Another OPC UA server: where it is, and why it cannot be used."""

import contextlib
from collections.abc import Iterator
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


@contextlib.contextmanager
def explained(timeout: float) -> Iterator[None]:
    """Turn whatever goes wrong into a PeerError."""
    try:
        yield
    except PeerError:
        raise
    except UntrustedError as error:
        raise PeerError(f"is refused: {error}") from None
    except TimeoutError:
        raise PeerError(f"did not answer within {timeout:g} s") from None
    except ua.UaStatusCodeError as error:
        advice = _ADVICE.get(error.code)
        raise PeerError(
            f"answered {status_name(error.code)}" + (f"; {advice}" if advice else ""), bool(advice)
        ) from None
    except ConnectionRefusedError:
        raise PeerError("refuses the connection") from None
    except ConnectionError:
        raise PeerError("closed the connection") from None
    except OSError as error:
        raise PeerError(f"cannot be reached: {error.strerror or error}") from None
    except Exception as error:  # asyncua raises bare exceptions for an answer that it cannot decode or verify
        raise PeerError(f"gave an invalid answer: {error!r:.200}") from None
