"""Dates and times as exports write them, and which of day and month comes first."""

import functools
import math
import re
import unicodedata
from collections.abc import Hashable
from datetime import date, datetime, timedelta
from decimal import Decimal

from opcua_onnx.config.faults import UnusableError
from opcua_onnx.replay.csv.numerals import plain
from opcua_onnx.replay.csv.reading import Form, Moment, quote
from opcua_onnx.replay.csv.zones import HOUR, NAMED, SECOND, LocalTimes

DAY = 24 * HOUR
UNITS = {"s": SECOND, "ms": 10**6, "us": 1000, "ns": 1, "min": 60 * SECOND, "h": HOUR, "excel": DAY}
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 (local times count from it too)
_EXCEL_EPOCH = -25569 * DAY
_UNIX_TIMES = range(10**9 * SECOND, 4 * 10**9 * SECOND)  # 2001 to 2096
_MONTHS = (  # without accents; a name may be cut short
    "january januar januari janner janvier enero gennaio janeiro",
    "february februar februari fevrier febrero febbraio fevereiro",
    "march marz maerz mrz mars marzo marco maart mrt marts",
    "april avril abril aprile",
    "may mai mayo maggio maio mei maj",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus augusti",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro desember",
)
_WORD = r"[^\W\d_]{3,10}\.?"
_DATE = (
    rf"\d{{1,4}}[-/.]\ ?\d{{1,2}}[-/.]\ ?\d{{1,4}}\.? | \d{{1,4}}\.?[-/\ ]?{_WORD}[-/,\ ]*\d{{2,4}}"
    rf"| {_WORD}[-/\ ]\d{{1,2}}[-/,\ ]+\d{{2,4}} | (?:19|20)\d{{6}}(?=[T_\ ])"
    r"| \d\d?\ \d\d?\ (?:19|20)\d\d | (?:19|20)\d\d\ \d\d?\ \d\d?"
)
_STAMP = re.compile(
    rf"""(?:(?:D|DT|LDT|DTL|TOD)\#|')?  # the literals of IEC 61131-3, and a spreadsheet's mark for text
    (?:(?:{_WORD},?\ )??(?P<date>{_DATE})(?:$|[-T_,:\ ]+))?
    (?:(?P<hour>\d{{1,2}})(?P<mark>:|(?(date)[-.]?|:))(?P<minute>\d\d)
       (?:(?P=mark)(?P<second>\d\d)(?:[.,](?P<fraction>\d+)|:(?P<milli>\d{{3}}))?)?
       \ ?(?:(?P<half>[AP])\.?M\.?)?
       \ ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?
       (?:\ ?[-\u2013]\ ?(?:(?:{_DATE})\ )?\d\d?:\d\d(?::\d\d)?(?(half)\ ?[AP]M))?  # the end of a period
       (?:\ (?P<zone>[A-Z]{{3,4}}))?
    )?""",
    re.X | re.I,
)
_YEAR_LAST = re.compile(r"^(.*[^\W\d] \d\d?) (\d\d:\d\d.*) (\d{4})$")  # Java and C: Thu Mar 14 08:00:00 UTC 2024
_SECONDS = re.compile(r"((?:[^:]*[ T])?\d\d?:\d\d:)([0-5][0-9])(?:[.,]([0-9]{1,9}))?(?![:.,\d])(.*)")


def _match(cell: str) -> re.Match[str] | None:
    if not 4 <= len(cell) <= 80:
        return None
    cell = " ".join(cell.split())
    found = _STAMP.fullmatch(cell) or _STAMP.fullmatch(_YEAR_LAST.sub(r"\1 \3 \2", cell))
    return found if found and (found["date"] or found["hour"]) else None


def shape(cell: str) -> str:
    """`date`, `clock`, `both`, or nothing."""
    found = _match(cell)
    if not found or (found["date"] and not _readings(found["date"])):
        return ""
    return "clock" if not found["date"] else "both" if found["hour"] else "date"


def fits_format(cell: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(cell, pattern)  # noqa: DTZ007 (an export may name no zone)
    except (ValueError, re.error):
        return None


def _month(word: str) -> int:
    """0 for a word that begins the name of no month, or of two."""
    word = "".join(filter(str.isalpha, unicodedata.normalize("NFKD", word.lower())))
    months = [number for number, names in enumerate(_MONTHS, 1) if f" {word}" in f" {names}"]
    return months[0] if len(months) == 1 else 0


@functools.lru_cache(64)
def _readings(text: str, given: str | None = None) -> dict[str, int]:
    """The day since 1970, in each order that gives a real date. Under "", where the form leaves no choice."""
    parts = re.findall(r"\d+|[^\W\d_]+", text)
    parts = [text[:4], text[4:6], text[6:]] if len(parts) == 1 else parts
    word = next((index for index, part in enumerate(parts) if not part.isdigit()), None)
    if word is not None:
        parts[word] = str(_month(parts[word]))
    if len(parts[0]) == 4 or word is not None:
        year_first = len(parts[0]) == 4 or (given == "ymd" and word == 1 and len(parts[2]) == 2)
        orders = {"": "ymd" if year_first else "mdy" if word == 0 else "dmy"}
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


def _clock(found: re.Match[str]) -> int | None:
    """Nanoseconds from the date's midnight."""
    hour, minute, second = int(found["hour"] or 0), int(found["minute"] or 0), int(found["second"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].upper() == "P")
    if minute > 59 or second > 60 or (found["date"] and hour > 24):
        return None
    fraction = found["fraction"] or found["milli"]
    return ((hour * 60 + minute) * 60 + second) * SECOND + (int(fraction[:9].ljust(9, "0")) if fraction else 0)


def _offset(found: re.Match[str]) -> int:
    return int(found["sign"] + "1") * (60 * int(found["hours"]) + int(found["minutes"] or 0)) * 60 * SECOND


def _is_offset(nanoseconds: int) -> bool:
    return -12 * HOUR <= nanoseconds <= 14 * HOUR and nanoseconds % (HOUR // 4) == 0


def _may_be_period(found: re.Match[str]) -> bool:
    """08:00-09:00 is an hour, or a time nine hours behind UTC."""
    return found["sign"] == "-" and bool(found["minutes"]) and not (found["second"] or found["utc"])


def _dated(nanoseconds: int, zoned: bool) -> Moment:
    time = _EPOCH + timedelta(microseconds=nanoseconds // 1000)
    return Moment(nanoseconds, time.isoformat(timespec="microseconds") + "Z" * zoned)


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
        self._spans: dict[tuple[int, int], tuple[int, str]] = {}  # the line and cell of what may be a start and an end
        self._periods = self._unix = False
        self._local = form.timezone and LocalTimes(form.timezone)
        self.zone = ""  # of the time last read: UTC once it is converted, else the name that follows it, if any
        self.applied: set[str] = set()  # the options that have had a say
        self.rewind(0)

    def rewind(self, usual_step: int) -> None:
        """Times of day with no date count their days from here."""
        self._days = self._previous = 0
        self._by_minute = 0 < abs(usual_step) < 60 * SECOND and not (self._form.time_format or self._numeric)
        self._minute: tuple[Hashable, Moment | None] = None, None
        if self._local:
            self._local.rewind(usual_step)

    @property
    def in_seconds(self) -> bool:
        """Whether a difference of two moments is a known duration."""
        return not self._numeric or self._unit is not None

    @property
    def settled(self) -> bool:
        return self.order is not None or self._first is None or len(self._possible) == 1

    def is_time(self, cell: str) -> bool:
        if self._form.time_format:
            return bool(fits_format(cell, self._form.time_format))
        return bool(plain(cell, ".") or plain(cell, ",")) if self._numeric else bool(shape(cell))

    def see(self, line: int, cell: str) -> None:
        if self._numeric:
            self._first = self._first or ((line, cell) if self.is_time(cell) else None)
            self._possible = {""}
            return
        found = None if self._form.time_format else _match(cell)
        if not found or (clock := _clock(found)) is None:
            return
        if _may_be_period(found) and len(self._spans) < 100:
            self._spans.setdefault((clock, -_offset(found)), (line, cell))
        days = _readings(found["date"]) if found["date"] and not self.order else {}
        if not days or "" in days:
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
            self._longest_step = max(self._longest_step, abs(clock - self._last[1]))
        elif self._last:
            for order in self._possible:
                step = abs((days[order] - self._last[0][order]) * DAY + clock - self._last[1])
                self._midnight[order] = min(self._midnight[order], step)
        self._last = days, clock

    def conclude_periods(self) -> str:
        """The ends of periods move on with their starts, and an offset stays."""
        if not self._spans:
            return ""
        ends, lengths = {end for _, end in self._spans}, {(end - start) % DAY for start, end in self._spans}
        self._periods = len(ends) > min(len(lengths), 2) or not all(_is_offset(-end) for end in ends)
        line, cell = min(self._spans.values())
        if self._periods:
            return f"line {line}: {quote(cell)} is read as a period, and a row has the time of its start"
        return f"line {line}: the end of {quote(cell)} is read as an offset from UTC; --time-format overrides that"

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

    def read(self, cell: str, series: Hashable = None) -> Moment | None:
        """Rows that differ only in their seconds are read once a minute."""
        try:
            parts = _SECONDS.fullmatch(cell) if self._by_minute else None
            if not parts:
                self._minute = None, None
                return self._read(cell, series)
            before, second, fraction, after = parts.groups("")
            minute, start = self._minute
            if minute != (key := (before, after, self._local and series)):
                start = self._read(f"{before}00{after}", series)
                self._minute = key, start
        except OverflowError:
            return None
        if start is None:
            return None
        nanoseconds = start[0] + int(second + fraction.ljust(9, "0"))
        cut = start[1].index(".") - 2
        return Moment(nanoseconds, f"{start[1][:cut]}{second}.{fraction[:6]:0<6}{start[1][cut + 9 :]}")

    def _read(self, cell: str, series: Hashable) -> Moment | None:
        if self._form.time_format:
            if not (time := fits_format(cell, self._form.time_format)):
                return None
            self.applied.add("--time-format")
            local = (time.replace(tzinfo=None) - _EPOCH) // timedelta(microseconds=1) * 1000
            offset = time.utcoffset()
            ahead = None if offset is None else int(offset.total_seconds()) * SECOND
            if ahead is None and re.search(r"\b(UTC|GMT)\b", cell) and "%Z" in self._form.time_format:
                ahead = 0  # strptime drops the name
            if ahead is None and time.year == 1900:  # the format has no year, so summer time is not known
                return _dated(local, False)
            return self._place(local, ahead, "", series)
        if self._numeric:
            return self._read_number(cell, series)
        if not (found := _match(cell)) or (clock := _clock(found)) is None:
            return None
        name = (found["zone"] or "").upper()
        ahead = 0 if found["utc"] or name in ("UTC", "GMT") else None
        if found["sign"] and not (self._periods and _may_be_period(found)) and not _is_offset(ahead := _offset(found)):
            return None
        if not found["date"]:
            return self._time_of_day(clock, ahead, name)
        days = _readings(found["date"], self._form.date_order)
        day = days.get("", days.get(self.order or ""))
        if self._form.date_order and ("" not in days or days != _readings(found["date"])):
            self.applied.add("--date-order")
        if day is None and self.order is None and len(set(days.values())) == 1:
            day = min(days.values())
        return None if day is None else self._place(day * DAY + clock, ahead, name, series)

    def _place(self, local: int, ahead: int | None, name: str, series: Hashable) -> Moment:
        if ahead is None and self._local:
            self.applied.add("--timezone")
            ahead = local - self._local.to_utc(local, name, series)
        elif ahead is None and name in NAMED:
            ahead = NAMED[name] * HOUR
        self.zone = name if ahead is None else "UTC"
        return _dated(local - (ahead or 0), ahead is not None)

    def _time_of_day(self, clock: int, ahead: int | None, name: str) -> Moment:
        ahead = NAMED[name] * HOUR if ahead is None and name in NAMED else ahead
        self.zone, zoned = name if ahead is None else "UTC", ahead is not None
        clock -= ahead or 0
        self._days += round((self._previous - clock) / DAY) if self._previous else 0  # midnight has passed
        self._previous = clock or 1
        seconds, rest = divmod(clock % DAY if zoned else clock, SECOND)
        text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{rest // 1000:06}" + "Z" * zoned
        return Moment(self._days * DAY + clock, text)

    def _conclude_unit(self, cell: str) -> str:
        number = Decimal(plain(cell, self.mark) or 0)
        units = [self._unit] if self._unit else ["s", "ms", "us", "ns"]
        unix = [unit for unit in units if _UNIX_TIMES.start <= number * UNITS[unit] < _UNIX_TIMES.stop]
        self._unix = bool(unix)
        if self._unit:
            return ""
        if unix:
            self._unit = unix[0]
            return f"times such as {quote(cell)} are read as Unix time in {unix[0]}; --time-unit overrides that"
        told = f"times such as {quote(cell)} have no unit, and are copied as they are"
        return f"{told}; give --time-unit excel for a spreadsheet's dates, or --time-unit s for seconds"

    def _read_number(self, cell: str, series: Hashable) -> Moment | None:
        text = plain(cell, self.mark)
        if text is None or not abs(float(text)) < 1e20:
            return None
        nanoseconds = int(Decimal(text) * UNITS[self._unit or "s"])
        self.applied.add("--time-unit")
        if self._unit == "excel":  # a spreadsheet keeps milliseconds at best
            return self._place(round(nanoseconds + _EXCEL_EPOCH, -6), None, "", series)
        return _dated(nanoseconds, True) if self._unix else Moment(nanoseconds, text)
