"""Whether the system says that its wall clock is synchronised."""

import ctypes
import sys

_TIME_ERROR = 5  # see adjtimex(2)


def is_synchronised() -> bool:
    """Only Linux is asked. With a mode of 0, adjtimex changes nothing and needs no privilege."""
    if sys.platform != "linux":
        return False
    return bool(0 <= ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) < _TIME_ERROR)
