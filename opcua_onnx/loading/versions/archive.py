"""Unpacks an uploaded ZIP. It is untrusted, so this runs in a child process, and imports little."""

import re
import shutil
import zipfile
from collections import Counter
from pathlib import Path

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.core.text import printable

MAX_FILES = 1000

# A plain name on Linux and on Windows, where CON.json is a device and a:b a stream of another file.
_PLAIN = re.compile(r'(?!(?i:con|prn|aux|nul|com\d|lpt\d)\s*(\.|$))[^\x00-\x1f/\\:*?"<>|]{1,200}(?<![. ])')


def unpack(upload: Path, folder: Path, max_bytes: int) -> list[str]:
    """The names of the files that it has written into `folder`. Raises UnusableError, or OSError for the disk."""
    try:
        with zipfile.ZipFile(upload) as archive:
            members = archive.infolist()
            _check(members, max_bytes)
            for member in members:  # zipfile gives no more than the declared size, and checks the CRC
                with archive.open(member) as packed, (folder / member.filename).open("xb") as file:
                    shutil.copyfileobj(packed, file)
    except UnusableError:
        raise
    except Exception as error:  # each method of compression has exceptions of its own
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise
        cause = f"the upload is a ZIP that is cut off, corrupt or encrypted ({printable(str(error), 100)})"
        raise UnusableError(cause, "Pack it again, without a password, and upload all of it.") from None
    return [member.filename for member in members]


def _check(members: list[zipfile.ZipInfo], max_bytes: int) -> None:
    if len(members) > MAX_FILES:
        raise UnusableError(f"the upload has more than {MAX_FILES:,} files", "Save the external data as one file.")
    if (size := sum(member.file_size for member in members)) > max_bytes:
        cause = f"the upload unpacks to {size:,} bytes, and the limit is {max_bytes:,}"
        raise UnusableError(cause, "Copy the files to the server, and call Reload.")
    for member in members:
        if not _PLAIN.fullmatch(member.orig_filename):
            cause = f"the upload holds {member.orig_filename[:100]!r}, which is not a plain file name"
            raise UnusableError(cause, "Pack the files themselves, and no folder.")
    for name, uses in Counter(member.filename.casefold() for member in members).items():
        if uses > 1:
            raise UnusableError(f"the upload holds {name!r} {uses} times", "Keep one of them.")
