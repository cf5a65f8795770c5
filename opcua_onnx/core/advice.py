"""Each ErrorCode in plain words, for someone who did not commission the server."""

from typing import NamedTuple

from opcua_onnx.core.quality import QUALITY_GOOD, QUALITY_UNCERTAIN, ErrorCode


class Advice(NamedTuple):
    """What an ErrorCode means, and what to do about it."""

    meaning: str
    remedy: str


ADVICE = {
    ErrorCode.NONE: Advice("The results can be used", ""),
    ErrorCode.NO_DATA: Advice(
        "Waiting for data",
        "After a start or a Reset this clears by itself. If it stays, check the PLC or client that feeds the model.",
    ),
    ErrorCode.LOGGING: Advice(
        "Paused while data is recorded",
        "Wait for the recording to end, or have an engineer write 0 to the model's SampleCount.",
    ),
    ErrorCode.BAD_INPUT: Advice(
        "An input is unusable",
        "Check that input's sensor, whatever sends it, and its address if it is linked. Valid values clear this.",
    ),
    ErrorCode.NO_CONNECTION: Advice(
        "A connection is lost",
        "Check that the device named is on, running and on the network, and that its address is right. "
        "The server keeps trying to reconnect.",
    ),
    ErrorCode.UNCERTAIN_INPUT: Advice(
        "An input is uncertain",
        "Use the results with care. Check that input, and whether the plant runs outside the model's range.",
    ),
    ErrorCode.OVERDUE: Advice(
        "The result is too old",
        "Do not use the values shown. Check that the PLC or client that feeds and drives the model is still running.",
    ),
    ErrorCode.RUN_FAILED: Advice(
        "The model could not compute",
        "Give the message to whoever supplied the model. If it was reloaded recently, have an engineer call Rollback.",
    ),
    ErrorCode.TIMEOUT: Advice(
        "The model took too long",
        "Check the load on this computer or the inference server. If that is normal, raise the model's timeout.",
    ),
    ErrorCode.OUTPUT_RANGE: Advice(
        "A result is not a usable number",
        "Look for an extreme input. If they all look normal, tell whoever supplied the model.",
    ),
    ErrorCode.INTERRUPTED: Advice(
        "A run was interrupted",
        "A Reset, a reconnect or a shutdown came during a request. The next run clears this; a PLC must ask again.",
    ),
    ErrorCode.WRITE_FAILED: Advice(
        "A PLC does not take the results",
        "Check that the PLC's tag exists, can be written, and has a type that holds the value.",
    ),
    ErrorCode.LOG_FAILED: Advice(
        "A recording was cut short",
        "Free space on the disk, or delete old logs of this model, and record again.",
    ),
    ErrorCode.INACTIVE: Advice(
        "Idle",
        "This is no fault. The model runs again once its machine does, as its `active` setting says.",
    ),
    ErrorCode.NOT_LOADED: Advice(
        "The model could not be loaded",
        "Put a working model file in its place, and call Reload. `opcua-onnx check` says what is wrong with this one.",
    ),
}

# What the usual Bad StatusCodes of an input say, by their upper half (Part 4, 7.39).
STATUS_WORDS = {
    0x801F: "the PLC does not let it be read",  # BadUserAccessDenied
    0x8031: "its source cannot be reached",  # BadNoCommunication
    0x8034: "the PLC has no tag at its address",  # BadNodeIdUnknown
    0x803A: "the PLC does not let it be read",  # BadNotReadable
    0x808A: "its source is not connected",  # BadNotConnected
    0x808B: "its device reports a failure",  # BadDeviceFailure
    0x808C: "its sensor reports a failure",  # BadSensorFailure
    0x808D: "its source is out of service",  # BadOutOfService
}

_WRONG_ADDRESS = Advice(
    "A linked PLC tag does not fit its address",
    "Correct the address in the configuration, or the tag in the PLC. `opcua-onnx browse` lists the PLC's tags.",
)
_NO_ACCESS = Advice(
    "A linked PLC tag may not be read",
    "In the PLC, make the tag readable over OPC UA, and for the user that the link logs in as.",
)
# In place of BadInput's advice, where no sensor is at fault and waiting does not help.
STATUS_ADVICE = {
    0x801F: _NO_ACCESS,  # BadUserAccessDenied
    0x8033: _WRONG_ADDRESS,  # BadNodeIdInvalid
    0x8034: _WRONG_ADDRESS,  # BadNodeIdUnknown
    0x8035: _WRONG_ADDRESS,  # BadAttributeIdInvalid
    0x8037: _WRONG_ADDRESS,  # BadIndexRangeNoData
    0x803A: _NO_ACCESS,  # BadNotReadable
    0x8074: _WRONG_ADDRESS,  # BadTypeMismatch
}


def grade(quality: int) -> str:
    """The Quality tag as a word."""
    return {QUALITY_GOOD: "Good", QUALITY_UNCERTAIN: "Uncertain"}.get(quality, "Bad")
