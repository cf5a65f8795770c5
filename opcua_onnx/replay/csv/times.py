"""Dates and times as exports write them, and which of day and month comes first."""

import functools
import math
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.replay.csv.numerals import plain
from opcua_onnx.replay.csv.reading import Form, Moment, quote

SECOND = 10**9
DAY = 86400 * SECOND
UNITS = {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1, "min": 60 * SECOND, "h": 3600 * SECOND, "excel": DAY}
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXCEL_EPOCH = -25569 * DAY
_UNIX_TIMES = range(10**9 * SECOND, 4 * 10**9 * SECOND)  # 2001 to 2096
_MONTH_NAMES = "jan ene jän|feb fév|mar mär mrz|apr avr abr|may mai|jun|jul|aug aoû ago|sep|oct okt|nov|dec dez déc dic"
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES.split("|"), 1) for name in names.split()}
_WORD = r"[^\W\d_]{3,9}\.?"
_DATE = (
    rf"\d{{1,4}}[-/.]\ ?\d{{1,2}}[-/.]\ ?\d{{1,4}}\.? | \d{{1,4}}\.?[-/\ ]?{_WORD}[-/,\ ]*\d{{2,4}}"
    rf"| {_WORD}[-/\ ]\d{{1,2}}[-/,\ ]+\d{{2,4}} | (?:19|20)\d{{6}}(?=[T_\ ])"
)
_STAMP = re.compile(
    rf"""(?:(?:D|DT|LDT|DTL|TOD)\#|')?  # the literals of IEC 61131-3, and a spreadsheet's mark for text
    (?:(?:{_WORD},?\ )??(?P<date>{_DATE})(?:$|[-T_,:\ ]+))?
    (?:(?P<hour>\d{{1,2}})(?P<mark>:|(?(date)[-.]?|:))(?P<minute>\d\d)
       (?:(?P=mark)(?P<second>\d\d)(?:[.,](?P<fraction>\d+)|:(?P<milli>\d{{3}}))?)?
       \ ?(?:(?P<half>[AP])\.?M\.?)?
       \ ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?
       (?:\ (?P<zone>[A-Z]{{3,4}}))?
    )?""",
    re.X | re.I,
)
# Only names that mean one zone. Another is dropped, and the time stays local.
_ZONES = {"CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3, "EDT": -4, "PDT": -7}


def _match(cell: str) -> re.Match[str] | None:
    found = _STAMP.fullmatch(" ".join(cell.split())) if 4 <= len(cell) <= 80 else None
    return found if found and (found["date"] or found["hour"]) else None


def shape(cell: str) -> str:
    """`date`, `clock`, `both`, or nothing."""
    found = _match(cell)
    if not found or (found["date"] and not _readings(found["date"])):
        return ""
    return "clock" if not found["date"] else "both" if found["hour"] else "date"


@functools.lru_cache(64)
def _readings(text: str) -> dict[str, int]:
    """The day since 1970, in each order that gives a real date. Under "", where the form leaves no choice."""
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    parts = [text[:4], text[4:6], text[6:]] if len(parts) == 1 else parts
    word = next((index for index, part in enumerate(parts) if not part.isdigit()), None)
    if word is not None:
        parts[word] = str(_MONTHS.get(parts[word][:3].lower(), 0))
    if len(parts[0]) == 4 or word is not None:
        orders = {"": "ymd" if len(parts[0]) == 4 else "mdy" if word == 0 else "dmy"}
    else:
        orders = {order: order for order in ORDERS}
    days = {}
    for key, order in orders.items():
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
        try:
            if len(year) in (2, 4) and len(day) <= 2 and int(year) + century >= 1899:
                days[key] = (date(int(year) + century, int(month), int(day)) - _EPOCH.date()).days
        except ValueError:
            continue
    return days


def _clock(found: re.Match[str]) -> tuple[int, bool] | None:
    """Nanoseconds from the date's midnight, and whether they are in UTC."""
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "P")
    if minute > 59 or second > 60 or (found["date"] and hour > 24):
        return None
    ahead = _ZONES.get((found["zone"] or "").upper())
    offset = 60 * (ahead or 0)
    if found["sign"]:
        offset = int(found["sign"] + "1") * (60 * int(found["hours"]) + int(found["minutes"] or 0))
    fraction = int((found["fraction"] or found["milli"] or "")[:9].ljust(9, "0"))
    zoned = bool(found["utc"] or found["sign"]) or ahead is not None
    return ((hour * 60 + minute - offset) * 60 + second) * SECOND + fraction, zoned


def _dated(nanoseconds: int, zoned: bool) -> Moment | None:
    try:
        text = (_EPOCH + timedelta(microseconds=nanoseconds // 1000)).isoformat(timespec="microseconds")
    except OverflowError:
        return None
    return Moment(nanoseconds, text[:-6] + "Z" * zoned)


class TimeReader:
    """Works out the format of a file's times from a first pass over its cells, and then reads them."""

    def __init__(self, form: Form, heading: str, numeric: bool) -> None:
        self._form, self._numeric = form, numeric
        self.order = form.date_order
        self.line: int | None = None  # of the cell that an error speaks of
        self.mark = "."
        unit = re.search(r"[\[(_ /](s|ms|us|ns|min|h)(?:ec|econds)?[\])]?$", heading.lower())
        self._unit = form.time_unit or (unit[1] if unit else None)
        self._possible = set(ORDERS)
        self._first: tuple[int, str] | None = None  # whose date can be read in several ways
        self._dates: dict[str, int] = {}  # its readings
        self._differ: set[frozenset[str]] = set()
        self._last: tuple[dict[str, int], int] | None = None
        self._longest_step = 0  # within one date
        self._midnight = dict.fromkeys(ORDERS, math.inf)  # the shortest step from one date to another
        self.rewind()

    def rewind(self) -> None:
        """Times of day with no date count their days from here."""
        self._days = self._previous = 0

    @property
    def in_seconds(self) -> bool:
        """Whether a difference of two moments is a known duration."""
        return not self._numeric or self._unit is not None

    @property
    def settled(self) -> bool:
        return self.order is not None or self._first is None or len(self._possible) == 1

    def is_time(self, cell: str) -> bool:
        if self._form.time_format:
            return self.read(cell) is not None
        return bool(plain(cell, ".") or plain(cell, ",")) if self._numeric else bool(shape(cell))

    def see(self, line: int, cell: str) -> None:
        if self._numeric:
            self._first = self._first or ((line, cell) if self.is_time(cell) else None)
            self._possible = {""}
            return
        found = None if self.order or self._form.time_format else _match(cell)
        days = _readings(found["date"]) if found and found["date"] else {}
        if not found or not days or "" in days or not (clock := _clock(found)):
            return
        if self._possible.isdisjoint(days):
            self.line = line
            cause = f"{quote(cell)} has its day and month in another order than the dates above it"
            raise UnusableError(cause, "Export the data again, or give --date-order: the other rows are then bad.")
        self._possible &= days.keys()
        self._differ |= {frozenset((a, b)) for a in days for b in days if days[a] != days[b]}
        if self._first is None or len(set(self._dates.values())) == 1:
            self._first, self._dates = (line, cell), days
        if self._last and self._last[0] == days:
            self._longest_step = max(self._longest_step, abs(clock[0] - self._last[1]))
        elif self._last:
            for order in self._possible:
                step = abs((days[order] - self._last[0][order]) * DAY + clock[0] - self._last[1])
                self._midnight[order] = min(self._midnight[order], step)
        self._last = days, clock[0]

    def conclude(self) -> str:
        """What to tell the user of a reading that the dates alone did not force."""
        if self._first is None:
            return ""
        self.line, cell = self._first
        if self._numeric:
            return self._conclude_unit(cell)
        possible, why = [order for order in ORDERS if order in self._possible], ""
        if any(pair <= self._possible for pair in self._differ):
            steady = [order for order in possible if self._midnight[order] <= 2 * self._longest_step]
            written = re.search(r"\d([-/.])", cell)
            if len(steady) == 1:
                possible, why = steady, "only then does time run on over midnight"
            elif written and written[1] == "." and "dmy" in possible:
                possible, why = ["dmy"], "that is how dates with points are written"
            elif written and written[1] == "/" and len(possible) == 2 and "ymd" in possible:
                possible, why = possible[:1], "a short year comes last in dates with slashes"
            else:
                days = dict.fromkeys(_EPOCH + timedelta(self._dates[order]) for order in possible)
                cause = f"{quote(cell)} may be " + " or ".join(f"{day.day} {day:%B %Y}" for day in days)
                remedy = "Give " + " or ".join(f"--date-order {order}" for order in possible) + "."
                raise UnusableError(f"{cause}, and no other date settles it", remedy)
        self.order = possible[0]
        return why and f"dates are read {ORDERS[self.order]}, since {why}; --date-order overrides that"

    def read(self, cell: str) -> Moment | None:
        if self._form.time_format:
            try:
                time = datetime.strptime(cell, self._form.time_format)  # noqa: DTZ007 (an export may name no zone)
            except (ValueError, re.error):
                return None
            since = time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH
            return _dated(since // timedelta(microseconds=1) * 1000, time.tzinfo is not None)
        if self._numeric:
            return self._read_number(cell)
        if not (found := _match(cell)) or not (clock := _clock(found)):
            return None
        nanoseconds, zoned = clock
        if not found["date"]:
            self._days += round((self._previous - nanoseconds) / DAY) if self._previous else 0  # midnight has passed
            self._previous = nanoseconds or 1
            seconds, rest = divmod(nanoseconds % DAY if zoned else nanoseconds, SECOND)
            text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{rest // 1000:06}" + "Z" * zoned
            return Moment(self._days * DAY + nanoseconds, text)
        days = _readings(found["date"])
        day = days.get("", days.get(self.order or ""))
        if day is None and self.order is None and len(set(days.values())) == 1:
            day = min(days.values())
        return None if day is None else _dated(day * DAY + nanoseconds, zoned)

    def _conclude_unit(self, cell: str) -> str:
        if self._unit:
            return ""
        number = Decimal(plain(cell, self.mark) or 0)
        for unit in ("s", "ms", "us", "ns"):
            if _UNIX_TIMES.start <= number * UNITS[unit] < _UNIX_TIMES.stop:
                self._unit = unit
                return f"times such as {quote(cell)} are read as Unix time in {unit}; --time-unit overrides that"
        told = f"times such as {quote(cell)} have no unit, and are copied as they are"
        return f"{told}; give --time-unit excel for a spreadsheet's dates, or --time-unit s for seconds"

    def _read_number(self, cell: str) -> Moment | None:
        text = plain(cell, self.mark)
        if text is None or not abs(float(text)) < 1e20:
            return None
        nanoseconds = int(Decimal(text) * UNITS[self._unit or "s"])
        if self._unit == "excel":  # a spreadsheet keeps milliseconds at best
            return _dated(round(nanoseconds + _EXCEL_EPOCH, -6), False)
        return _dated(nanoseconds, True) if self._unit and nanoseconds in _UNIX_TIMES else Moment(nanoseconds, text)
