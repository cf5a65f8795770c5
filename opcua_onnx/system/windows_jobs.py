"""Job objects, by which Windows ends a process with another and limits its memory."""

import ctypes
import functools
import os
import sys

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_LIMIT_PROCESS_MEMORY, _LIMIT_DIE_ON_UNHANDLED_EXCEPTION, _LIMIT_KILL_ON_JOB_CLOSE = 0x100, 0x400, 0x2000
_PROCESS_TERMINATE, _PROCESS_SET_QUOTA = 0x1, 0x100

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the fields that are not used here taken together."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", ctypes.c_uint32),
        ("affinity", ctypes.c_size_t),
        ("classes", ctypes.c_uint32 * 2),
        ("counters", ctypes.c_uint64 * 6),
        ("process_memory", ctypes.c_size_t),
        ("other_memory", ctypes.c_size_t * 3),
    )


def end_with_this_process(pid: int) -> None:
    """The job's only handle is ours, and Windows closes it however we end. Raises OSError."""
    _join(_job(_LIMIT_KILL_ON_JOB_CLOSE | _LIMIT_DIE_ON_UNHANDLED_EXCEPTION), pid)


def limit_memory(size: int) -> None:
    """Of this process. Its parent cannot do it, since a virtual environment's python.exe only starts the real one."""
    _join(_job(_LIMIT_PROCESS_MEMORY, size), os.getpid())


@functools.cache
def _job(flags: int, memory: int = 0) -> ctypes.c_void_p:
    job, limits = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None)), _Limits(flags=flags, process_memory=memory)
    size = ctypes.sizeof(limits)
    if not job or not _kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), size):
        raise ctypes.WinError(ctypes.get_last_error())
    return job


def _join(job: ctypes.c_void_p, pid: int) -> None:
    process = ctypes.c_void_p(_kernel.OpenProcess(_PROCESS_TERMINATE | _PROCESS_SET_QUOTA, False, pid))
    try:
        if not process or not _kernel.AssignProcessToJobObject(job, process):
            raise ctypes.WinError(ctypes.get_last_error())
    finally:
        _kernel.CloseHandle(process)
