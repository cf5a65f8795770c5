"""How many operations go into one request: no more than a server says, takes, and answers in good time."""

import logging
import math
import time
from collections.abc import Sequence
from typing import TypeVar

USUAL_OPERATIONS = 1000  # where the server names no limit
FIRST_SIZE, SMALLEST_FOR_SPEED = 100, 10
SHARE_OF_TIMEOUT = 0.25  # a link has up to three requests under way, and a PLC may serve them one by one
FIRST_PAUSE, LONGEST_PAUSE = 1, 600  # before a size that was refused is tried again

_T = TypeVar("_T")

log = logging.getLogger(__name__)


class BatchSize:
    """For one service of one server. It outlives connections, since a request that is too slow ends one."""

    def __init__(self, server: str, service: str, timeout: float) -> None:
        self._server, self._service, self._timeout = server, service, timeout
        self._declared = USUAL_OPERATIONS
        self._quick: float = FIRST_SIZE
        self._round_trip = math.inf  # the shortest, which fewer operations would not shorten
        self._refused = 0  # the smallest number that was, until so many are taken again
        self._pause: float = 0
        self._try_again = -math.inf

    @property
    def limit(self) -> int:
        """For operations that belong together, and so may take longer than usual."""
        taken = self._refused // 2 if self._refused and time.monotonic() < self._try_again else self._declared
        return min(self._declared, taken, int(2 * self._quick))

    @property
    def usual(self) -> int:
        return min(self.limit, int(self._quick))

    def declare(self, limit: int | None) -> None:
        self._declared = min(limit or USUAL_OPERATIONS, USUAL_OPERATIONS)

    def answered(self, count: int, seconds: float) -> None:
        if count >= self._refused > 0:
            self.forget_refusal()
        self._round_trip = min(self._round_trip, seconds)
        spent, allowed = seconds - self._round_trip, (self._timeout - self._round_trip) * SHARE_OF_TIMEOUT
        if spent > allowed > 0 and count > SMALLEST_FOR_SPEED:
            self._quick = max(min(self._quick, count * allowed / spent), count / 2, SMALLEST_FOR_SPEED)
        elif spent <= allowed:
            self._quick = max(self._quick, count * min(2, allowed / max(spent, 1e-6)))

    def forget_refusal(self) -> None:
        self._refused, self._pause, self._try_again = 0, 0, -math.inf

    def timed_out(self, count: int) -> None:
        if count > SMALLEST_FOR_SPEED:
            self._quick = max(min(self._quick, count / 4), SMALLEST_FOR_SPEED)

    def refused(self, count: int, status: str) -> None:
        """It may have been a passing shortage, so the smaller size holds only for a while, which grows each time."""
        if (now := time.monotonic()) >= self._try_again:
            self._pause = min(max(4 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
        if self._pause == FIRST_PAUSE:
            message = "%s answered %s to a %s of %d nodes; trying %d at a time"
            log.warning(message, self._server, status, self._service, count, count // 2)
        self._refused, self._try_again = count, now + self._pause


def batches(items: Sequence[_T], size: int) -> list[Sequence[_T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def fill_request(groups: Sequence[Sequence[_T]], size: BatchSize) -> tuple[list[_T], int]:
    """The operations of as many whole groups as fit, but at least one, each once. Also gives how many groups."""
    # Of two equal ones the later stays, since a group ends with what vouches for the rest.
    operations = dict.fromkeys(list(dict.fromkeys(groups[0][::-1]))[::-1])
    room = size.usual
    for count, group in enumerate(groups[1:], 1):
        if len(operations) + len(group) > room and len(operations) + len(set(group).difference(operations)) > room:
            return list(operations), count
        operations.update(dict.fromkeys(group))
    return list(operations), len(groups)
