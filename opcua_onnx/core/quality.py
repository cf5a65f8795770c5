"""The quality table: each cause, the status that it gives an output, and which cause is shown first."""

import enum
from typing import NamedTuple

# StatusCodes (Part 4, 7.39). The top two bits are the severity, so a larger code is never a better one.
GOOD = 0
UNCERTAIN = 0x4000_0000
BAD = 0x8000_0000
UNCERTAIN_LAST_USABLE_VALUE = 0x4090_0000
UNCERTAIN_INITIAL_VALUE = 0x4092_0000
BAD_WAITING_FOR_INITIAL_DATA = 0x8032_0000
BAD_NO_COMMUNICATION = 0x8031_0000

# The values of a model's Quality tag. They are OPC Classic's, which PLC programmers know; a larger one is better.
QUALITY_GOOD = 192
QUALITY_UNCERTAIN = 64
QUALITY_BAD = 0


class ErrorCode(enum.IntEnum):
    """Why a model's outputs are not Good: the ErrorCode tag, with the outputs' StatusCode and the Quality."""

    status_code: int
    quality: int
    label: str

    NONE = 0, GOOD, QUALITY_GOOD
    NO_DATA = 1, BAD_WAITING_FOR_INITIAL_DATA
    LOGGING = 2, 0x808D_0000  # BadOutOfService
    BAD_INPUT = 3, 0x808C_0000  # BadSensorFailure
    NO_CONNECTION = 4, BAD_NO_COMMUNICATION
    UNCERTAIN_INPUT = 5, 0x4095_0000, QUALITY_UNCERTAIN  # UncertainSubNormal
    OVERDUE = 6, UNCERTAIN_LAST_USABLE_VALUE
    RUN_FAILED = 7, 0x808B_0000  # BadDeviceFailure
    TIMEOUT = 8, 0x800A_0000  # BadTimeout
    OUTPUT_RANGE = 9, 0x803C_0000  # BadOutOfRange
    INTERRUPTED = 10, 0x80AF_0000  # BadInvalidState
    WRITE_FAILED = 11, GOOD  # these two leave the outputs as they are
    LOG_FAILED = 12, GOOD
    INACTIVE = 13, 0x808D_0000  # BadOutOfService
    NOT_LOADED = 14, 0x8089_0000  # BadConfigurationError

    def __new__(cls, number: int, status_code: int = GOOD, quality: int = QUALITY_BAD) -> "ErrorCode":
        code = int.__new__(cls, number)
        code._value_, code.status_code, code.quality = number, status_code, quality
        return code

    def __init__(self, *_: int) -> None:
        self.label = self.name.title().replace("_", "")

    @property
    def raises_event(self) -> bool:
        return self in (3, 4) or (self >= 7 and self is not ErrorCode.INACTIVE)


_PRECEDENCE = {code: rank for rank, code in enumerate((14, 4, 2, 10, 13, 1, 3, 8, 7, 9, 11, 6, 5, 0))}


class Status(NamedTuple):
    """A code, and one line that names the cause."""

    code: ErrorCode
    reason: str


class RunningUp(Status):
    """Inactive until `after` has passed. A restart or an outage brings this too, though the machine never stood."""

    __slots__ = ()


OK = Status(ErrorCode.NONE, "")


def is_standstill(status: Status) -> bool:
    """Whether the machine is seen to stand. Only that, or a result, clears an output's alarm."""
    return status.code is ErrorCode.INACTIVE and not isinstance(status, RunningUp)


def worse(first: Status, second: Status) -> Status:
    return second if _PRECEDENCE[second.code] < _PRECEDENCE[first.code] else first


class RefusedError(Exception):
    """A request that gave no values."""

    def __init__(self, code: ErrorCode, reason: str) -> None:
        super().__init__(reason)
        self.status = Status(code, " ".join(reason.split()))
