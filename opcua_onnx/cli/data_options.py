"""What the commands that read recorded data share: the options, the progress bar, and saying how it was read."""

import codecs
import contextlib
import dataclasses
import functools
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import click
from pydantic import TypeAdapter, ValidationError
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from opcua_onnx.config.fields import Duration
from opcua_onnx.replay.csv.reading import Form
from opcua_onnx.replay.csv.times import ORDERS, UNITS

_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}


def _duration(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else float(TypeAdapter(Duration).validate_python(text))
    except ValidationError:
        raise click.BadParameter("give a duration with its unit, such as 500ms, 10s or 2h") from None


def _encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        b"".decode(name or "ascii"), "a".encode(name or "ascii")
        return name and codecs.lookup(name).name
    except (LookupError, UnicodeError):
        raise click.BadParameter("give an encoding such as utf-8, cp1250 or shift_jis") from None


def _zone(_: click.Context, __: click.Parameter, name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        near = (zone for zone in sorted(available_timezones()) if f"/{zone}".lower().endswith(f"/{name}".lower()))
        raise click.BadParameter(f"give an IANA name, such as {next(near, 'Europe/Berlin')}") from None


def _time_columns(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) > 2:
        raise click.BadParameter("give one column, or one for the date and one for the time")
    return names


def _conditions(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write it as COLUMN=VALUE")
    return tuple((column.strip(), value.strip()) for column, _, value in (text.partition("=") for text in texts))


_option = click.option
_OPTIONS = (
    _option("--map", "maps", multiple=True, metavar="DATAPOINT=COLUMN", help="A column or tag of another name."),
    _option("--where", multiple=True, callback=_conditions, metavar="COLUMN=VALUE", help="Read only these rows."),
    _option("--reset-on", multiple=True, metavar="COLUMN", help="Reset the model where this column changes."),
    _option("--run-every", type=click.IntRange(1), metavar="N", help="Run after every N rows."),
    _option("--max-gap", callback=_duration, metavar="DURATION", help="Reset the model after a longer gap in time."),
    _option("--hold", callback=_duration, metavar="DURATION", help="Keep a value this long where a tag has none."),
    _option("--sort", is_flag=True, help="Replay the rows in the order of their times."),
    _option("--decimal", type=click.Choice(list(_MARKS)), metavar="[point|comma]", help="The decimal mark."),
    _option("--date-order", type=click.Choice(list(ORDERS)), help="The order of day, month and year."),
    _option(
        "--time",
        "time_columns",
        multiple=True,
        callback=_time_columns,
        metavar="COLUMN",
        help="The column of the times, or `none`. Twice where date and time are apart.",
    ),
    _option("--time-format", metavar="FORMAT", help="For other forms of time, as in '%Y%m%d %H%M'."),
    _option("--time-unit", type=click.Choice(list(UNITS)), help="The unit of times that are plain numbers."),
    _option("--timezone", callback=_zone, metavar="ZONE", help="The zone of local times, as in Europe/Berlin."),
    _option("--tag-column", metavar="COLUMN", help="In long form, the column of the tags' names."),
    _option("--value-column", metavar="COLUMN", help="In long form, the column of the values."),
    _option("--encoding", callback=_encoding, metavar="NAME", help="If not Unicode or Windows-1252."),
)


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command is given `form`, `maps`, `run_every` and `max_gap`, as a replay's Job takes them."""

    @functools.wraps(command)
    def with_form(**options: Any) -> None:
        said = {each.name: options.pop(each.name) for each in dataclasses.fields(Form) if each.name in options}
        said["decimal"] = _MARKS.get(said["decimal"])
        command(form=Form(**said), **options)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), with_form)


@contextlib.contextmanager
def showing_progress() -> Iterator[Callable[[str, float], None]]:
    if threading.current_thread() is threading.main_thread():  # so that the unfinished result is removed
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    screen = Console(stderr=True)
    parts = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*parts, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("loading", total=1)

        def progress(doing: str, done: float) -> None:
            if doing != bar.tasks[0].description:
                bar.reset(task, description=doing)
            bar.update(task, completed=done)

        yield progress


def print_reading(report: dict[str, Any]) -> None:
    data = report["data"]
    read = [f"{data['form']} form", data["encoding"], f"{data['separator']}s", f"decimal {data['decimal']}"]
    read += [f"time from {' and '.join(data['time']) or 'a column with no name'}" if data["time"] else "no time"]
    read += [data["dateOrder"]] if data["dateOrder"] else []
    read += [f"quality from {', '.join(data['quality'])}"] if data["quality"] else []
    click.echo(f"{', '.join(data['files'])}: {report['rows']:,} rows ({', '.join(read)})")
    for name, column in data["columns"].items():
        if not column.startswith(f"{name}[") and column != name:
            click.echo(f"  {name} is read from {' '.join(column.split())}")
    for note in report["notes"]:
        click.echo(f"note: {note}")
