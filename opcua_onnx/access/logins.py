"""Checks passwords off the event loop, and slows down whoever keeps getting one wrong."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from opcua_onnx.access.users import User, Users, password_matches

FREE_FAILURES = 3
MAX_DELAY = 5.0
FORGET_AFTER = 600.0
MAX_REMEMBERED = 4096
MAX_PENDING_PER_ADDRESS = 64
MAX_PENDING = 256
MAX_NAME_LENGTH = 128


class TooManyLoginsError(Exception):
    """Too many logins are already waiting for their password to be checked."""


@dataclass(slots=True)
class _Failures:
    count: int = 0
    next_try: float = 0


class Logins:
    """Verifies user names and passwords, for OPC UA and the status page alike."""

    def __init__(self, users: Users) -> None:
        self.users = users
        self._failures: dict[tuple[str, str], _Failures] = {}
        self._pending: Counter[str] = Counter()
        self._hashing = asyncio.Lock()  # one at a time: each takes 19 MiB and a core

    async def verify(self, name: str, password: bytes, address: str, abandoned: Callable[[], bool]) -> User | None:
        """None for a wrong name or password. A client that has given up keeps nobody waiting behind it."""
        if self._pending[address] >= MAX_PENDING_PER_ADDRESS or self._pending.total() >= MAX_PENDING:
            raise TooManyLoginsError
        key = address, name[:MAX_NAME_LENGTH]
        self._pending[address] += 1
        try:
            while True:
                async with self._hashing:
                    if abandoned():
                        return None
                    wait = self._failures.get(key, _Failures()).next_try - time.monotonic()
                    if wait <= 0:
                        user = self.users.current().get(name)
                        matches = await asyncio.to_thread(password_matches, user, password)
                        self._record(key, matches)
                        return user if matches else None
                await asyncio.sleep(wait)
        finally:
            self._pending -= Counter([address])

    def is_current(self, user: User) -> bool:
        """False once the account has been removed, or its role or password changed."""
        return user.name is None or self.users.current().get(user.name) == user

    def _record(self, key: tuple[str, str], matches: bool) -> None:
        failures, now = self._failures.pop(key, _Failures()), time.monotonic()
        if matches:
            return
        failures.count = 1 if now - failures.next_try > FORGET_AFTER else failures.count + 1
        excess = min(failures.count - FREE_FAILURES, 10)
        failures.next_try = now + (min(0.25 * 2**excess, MAX_DELAY) if excess >= 0 else 0)
        self._failures[key] = failures
        if len(self._failures) > MAX_REMEMBERED:
            del self._failures[next(iter(self._failures))]
