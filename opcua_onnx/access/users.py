"""The accounts in <dataDir>/users: one `name:role:hash` to a line, the hash Argon2id in PHC form."""

import contextlib
import enum
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from opcua_onnx.config.faults import Fault, FaultError, Place
from opcua_onnx.system.atomic import changing, sync_folder, write_atomically

_HEADER = "# opcua-onnx users, format 1. Change this file with `opcua-onnx user`.\n"
_HASH = re.compile(r"\$argon2id\$v=\d+\$[\w=,]+\$[\w+/]+\$[\w+/]{43,}")

log = logging.getLogger(__name__)


class Role(enum.IntEnum):
    """Each may do all that those before it may."""

    OBSERVER = 1
    OPERATOR = 2
    ENGINEER = 3


@dataclass(frozen=True, slots=True)
class User:
    """One account."""

    name: str | None  # None: anonymous
    role: Role
    password_hash: str = field(default="", repr=False)

    def __str__(self) -> str:
        return "anonymous" if self.name is None else repr(self.name)


def hash_password(password: bytes) -> str:
    # OWASP's minimum for Argon2id, so that a login stays quick on an edge PC.
    kdf = Argon2id(salt=os.urandom(16), length=32, iterations=2, lanes=1, memory_cost=19 * 1024)
    return kdf.derive_phc_encoded(password)


def password_matches(user: User | None, password: bytes) -> bool:
    if user is None:
        hash_password(password)  # takes as long, so that the time does not tell which names exist
        return False
    try:
        Argon2id.verify_phc_encoded(password, user.password_hash)
    except (InvalidKey, ValueError):
        return False
    return True


class Users:
    """The users file, read again whenever it changes."""

    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "users"
        self._stamp: object = None
        self._known: dict[str, User] = {}
        self._fault = ""

    def read(self) -> dict[str, User]:
        try:
            lines = self.path.read_text("utf-8-sig", "replace").splitlines()
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise FaultError(
                Fault(str(self.path), None, error.strerror or "", "Run this as the server's user.")
            ) from None
        users = {}
        for number, line in enumerate(lines, 1):
            if line.strip() and not line.startswith("#"):
                try:
                    name, role, password_hash = line.strip().rsplit(":", 2)
                    users[name] = User(name, Role[role.upper()], password_hash)
                except (ValueError, KeyError):
                    remedy = "Delete the line, and add the user again with `opcua-onnx user add`."
                    cause = "this is not `name:role:hash`"
                    raise FaultError(Fault(str(self.path), Place(number), cause, remedy)) from None
        return users

    def write(self, users: dict[str, User]) -> None:
        lines = [f"{user.name}:{user.role.name.lower()}:{user.password_hash}\n" for user in users.values()]
        write_atomically(self.path, (_HEADER + "".join(lines)).encode(), private=True)
        sync_folder(self.path.parent)  # or a power cut could bring back a user who was removed

    @contextlib.contextmanager
    def editing(self) -> Iterator[dict[str, User]]:
        """The accounts, which are written back after the block. Any other command waits for that."""
        with changing(self.path):
            users = self.read()
            yield users
            self.write(users)

    def damage(self) -> str:
        """What is wrong with the file; empty if nothing."""
        known = self.current()
        if self._fault:
            return f"nobody can log in: {self._fault}"
        remedy = "Add them again with `opcua-onnx user add`"
        if cut := [name for name, user in known.items() if not _HASH.fullmatch(user.password_hash)]:
            return f"{self.path} is damaged at the user {cut[0]}, and others may be missing. {remedy}"
        with contextlib.suppress(OSError):
            if not known and not self.path.read_bytes().endswith(b"\n"):
                return f"{self.path} is empty or cut short, and has no users. {remedy}"
        return ""

    def current(self) -> dict[str, User]:
        """The accounts as the file has them now. Nobody gets in while it is unreadable."""
        try:
            status = self.path.stat()
            stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        except OSError:
            stamp = None
        if stamp != self._stamp:
            self._stamp, self._known = stamp, {}
            try:
                self._known, self._fault = self.read(), ""
            except FaultError as error:
                self._stamp = error  # equals no stamp, so that a brief fault does not lock everyone out permanently
                if (fault := " ".join(str(error).replace("\n", ".").split())) != self._fault:
                    log.error("nobody can log in: %s", fault)
                self._fault = fault
        return self._known
