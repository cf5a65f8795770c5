"""Time zones: the names that follow a time, and local times under --timezone."""

from collections.abc import Hashable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from opcua_onnx.config.faults import UnusableError

SECOND = 10**9
HOUR = 3600 * SECOND
# Hours ahead of UTC, for names that mean one zone. CST, BST and IST each mean several.
NAMED = {"CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3, "EDT": -4, "PDT": -7}

_EXAMPLES = {
    "America/New_York": "EST EDT",
    "America/Chicago": "CST CDT",
    "America/Denver": "MST MDT",
    "America/Los_Angeles": "PST PDT",
    "Europe/London": "BST",
    "Australia/Sydney": "AEST AEDT",
}
_JITTER = 60 * SECOND  # a smaller step back is a row out of order, and no change of the clocks


def advice(*names: str) -> str:
    zone = next((zone for zone, known in _EXAMPLES.items() if set(known.split()) & set(names)), "Europe/Berlin")
    return f"Give the plant's time zone, as in --timezone {zone}."


class LocalTimes:
    """Turns a zone's local times into UTC. The order of the rows settles the hour that is repeated in autumn."""

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self.rewind(0)

    def rewind(self, usual_step: int) -> None:
        """The step is negative in a file with the newest row first."""
        self._usual_step = usual_step
        self._latest = 0
        self._latest_of: dict[Hashable, int] = {}

    def to_utc(self, local: int, name: str, series: Hashable) -> int:
        """Both in nanoseconds since 1970. In long form, each tag is a series."""
        time = datetime(1970, 1, 1, tzinfo=self._zone) + timedelta(seconds=local // SECOND)
        first, second = (local - _ahead(each) for each in (time, time.replace(fold=1)))
        seasons = (time, time.replace(fold=1), time + timedelta(182)) if name else ()
        if named := next((each for each in seasons if each.tzname() == name), None):
            utc = local - _ahead(named)
        elif name in NAMED:
            utc = local - NAMED[name] * HOUR
        elif first > second:
            remedy = "If the recorder's clock ignores summer time, give a fixed zone: --timezone Etc/GMT-1 is UTC+1."
            raise UnusableError(f"the clocks of {self._zone} skip {time:%Y-%m-%d %H:%M}", remedy)
        else:
            sign = -1 if self._usual_step < 0 else 1
            utc, other = (first, second)[::sign]
            if series in self._latest_of:
                hourly = self._latest_of[series] == utc and abs(self._usual_step) >= second - first
                utc = other if hourly or sign * (self._latest - utc) > _JITTER else utc
        self._latest = self._latest_of[series] = utc
        return utc


def _ahead(time: datetime) -> int:
    return int((time.utcoffset() or timedelta()).total_seconds()) * SECOND
