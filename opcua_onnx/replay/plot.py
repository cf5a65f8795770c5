"""A picture of a replay. Rows are merged into a fixed number of bins, each with its extremes, so no spike is lost."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from opcua_onnx.core.plan import Plan, SignalPlan
from opcua_onnx.core.quality import QUALITY_BAD, QUALITY_GOOD, QUALITY_UNCERTAIN
from opcua_onnx.core.tensors.operand import Array, DataType
from opcua_onnx.replay.csv.reading import Sample, Signal
from opcua_onnx.replay.csv.times import DAY
from opcua_onnx.replay.player import Outcome

BINS, MAX_OUTPUTS, MAX_INPUTS, MAX_CLASSES = 1500, 8, 12, 12
_BLOCK = 1024
_MODEL, _OTHER, _TRUTH, _INPUT = "#0072b2", "#d55e00", "#222222", "#5b6770"
_QUALITY_COLOURS = {QUALITY_GOOD: "#a8d5ba", QUALITY_UNCERTAIN: "#f0b400", QUALITY_BAD: "#c1272d"}


class Envelope:
    """The least, greatest and mean value of each series in each bin. When the bins run out, neighbours merge."""

    def __init__(self, width: int) -> None:
        self.rows, self.rows_per_bin = 0, 1
        self._pending: list[list[float]] = []
        self._low, self._high = np.full((BINS, width), np.nan), np.full((BINS, width), np.nan)
        self._sum, self._count = np.zeros((BINS, width)), np.zeros((BINS, width))

    def add(self, row: list[float]) -> None:
        self._pending.append(row)
        if len(self._pending) == _BLOCK:
            self._flush()

    def bins(self) -> tuple[Array, Array, Array]:
        self._flush()
        used = -(-self.rows // self.rows_per_bin)
        with np.errstate(invalid="ignore"):
            return self._low[:used], self._sum[:used] / self._count[:used], self._high[:used]

    def _flush(self) -> None:
        block = np.array(self._pending, np.float64).reshape(-1, self._sum.shape[1])
        block[~(np.abs(block) < 1e150)] = np.nan  # no axis can show more
        self._pending = []
        while self.rows + len(block) > BINS * self.rows_per_bin:
            self.rows_per_bin *= 2
            merges = (self._low, np.fmin, np.nan), (self._high, np.fmax, np.nan)
            for bins, merge, blank in (*merges, (self._sum, np.add, 0), (self._count, np.add, 0)):
                bins[: BINS // 2], bins[BINS // 2 :] = merge(bins[::2], bins[1::2]), blank
        places = (self.rows + np.arange(len(block))) // self.rows_per_bin
        np.fmin.at(self._low, places, block)
        np.fmax.at(self._high, places, block)
        np.add.at(self._sum, places, np.nan_to_num(block))
        np.add.at(self._count, places, ~np.isnan(block))
        self.rows += len(block)


@dataclass(slots=True)
class _Panel:
    plan: SignalPlan
    is_array: bool
    lines: list[tuple[str, str]]  # the label and colour of each
    classes: dict[str, int] = field(default_factory=dict)

    @property
    def is_boolean(self) -> bool:
        return self.plan.data_type is DataType.BOOL and not self.is_array

    def number(self, value: Any) -> float:
        value = value[-1] if isinstance(value, list) else value
        if isinstance(value, str):
            if len(self.classes) < MAX_CLASSES:
                self.classes.setdefault(value, len(self.classes))
            return self.classes.get(value, math.nan)
        if isinstance(value, np.ndarray) and value.size and value.dtype != object:
            with np.errstate(over="ignore"):
                return float(np.sqrt(np.square(value, dtype=np.float64).mean()))
        return float(value) if isinstance(value, int | float) else math.nan


class Plot:
    """Gathers the inputs and results of a replay, and draws them over time."""

    def __init__(self, plan: Plan, signals: Sequence[Signal], models: Sequence[str], truths: dict[int, str]) -> None:
        """`truths` names the truth column of some outputs, by their position."""
        self._models, self._truths = models, truths
        self._outputs = sorted(sorted(range(len(plan.outputs)), key=lambda index: index not in truths)[:MAX_OUTPUTS])
        inputs = {signal.name: signal for signal in signals}
        self._inputs = list(inputs.values())[:MAX_INPUTS]
        self._left_out = len(plan.outputs) + len(inputs) - len(self._outputs) - len(self._inputs)
        self._panels = []
        for index in self._outputs:
            output, lines = plan.outputs[index], list(zip(models, (_MODEL, _OTHER), strict=False))
            lines += [(f"truth: {truths[index]}", _TRUTH)] if index in truths else []
            classes = {label: number for number, label in enumerate((output.labels or ())[:MAX_CLASSES])}
            self._panels.append(_Panel(output, output.is_array, lines, classes))
        for signal in self._inputs:
            self._panels.append(_Panel(plan.datapoints[signal.name], bool(signal.length), [("", _INPUT)]))
        self._envelope = Envelope(2 + sum(len(panel.lines) for panel in self._panels))
        self._dated, self._utc, self._time = True, False, -math.inf

    def add(self, sample: Sample, outcomes: Sequence[Outcome], truths: dict[int, Any]) -> None:
        if sample.moment:
            days = sample.moment.nanoseconds / DAY
            # Clocks that go back an hour in autumn leave the time axis usable.
            self._dated &= "T" in sample.moment.text and days >= self._time - 1 / 24
            self._time, self._utc = max(days, self._time), sample.moment.text.endswith("Z")
        row = [self._time, float(outcomes[0].status.code.quality)]
        for index, panel in zip(self._outputs, self._panels, strict=False):
            row += [panel.number(outcome.values[index]) for outcome in outcomes]
            row += [panel.number(truths[index])] if index in truths else []
        for signal, panel in zip(self._inputs, self._panels[len(self._outputs) :], strict=True):
            row.append(panel.number(sample.values[signal]))
        self._envelope.add(row)

    def save(self, path: Path, kind: str, title: str) -> None:
        style: Any = {"font.size": 9, "text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
        style["date.converter"] = "concise"
        with rc_context(style), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of glyphs that the font lacks
            self._draw(title).savefig(path, format=kind, dpi=120)

    def _draw(self, title: str) -> Figure:
        low, mean, high = self._envelope.bins()
        per_bin = self._envelope.rows_per_bin
        dated = self._dated and len(mean) > 1 and np.nanmax(mean[:, 0]) > np.nanmin(mean[:, 0])
        x = low[:, 0] if dated else np.arange(len(mean)) * per_bin + (per_bin + 1) / 2
        if dated:  # no line is drawn across a gap
            steps = np.diff(x)
            gaps = np.flatnonzero(steps > max(10 * np.nanmedian(steps), np.nansum(steps) / 200)) + 1
            low, mean, high, x = (np.insert(each, gaps, np.nan, axis=0) for each in (low, mean, high, x))
        heights = [2.0] * len(self._outputs) + [0.3] + [0.85] * len(self._inputs)
        figure = Figure((13, sum(heights) + 1.2), layout="constrained")
        axes = list(figure.subplots(len(heights), sharex=True, height_ratios=heights))
        notes = [f"a line is the mean of {per_bin:,} runs at a time, shaded to their extremes"] * (per_bin > 1)
        notes += [f"{self._left_out} more signals are not shown"] * bool(self._left_out)
        figure.suptitle(title, fontweight="bold", fontsize=12)
        axis_name = ("time, UTC" if self._utc else "time") if dated else "run"
        axes[-1].set_xlabel(axis_name + f" ({'; '.join(notes)})" * bool(notes))
        if dated:
            axes[-1].xaxis_date()
        else:
            axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        strip = axes.pop(len(self._outputs))
        half = np.nanmedian(np.diff(x)) / 2 if len(x) > 1 else 0.5
        for quality, colour in _QUALITY_COLOURS.items():  # the worst of each bin
            strip.broken_barh([(middle - half, 2 * half) for middle in x[low[:, 1] == quality]], (0, 1), color=colour)
        strip.set(yticks=[], ylim=(0, 1))
        strip.set_ylabel("quality", rotation=0, ha="right", va="center")
        column = 2
        for panel, chart in zip(self._panels, axes, strict=True):
            classes = list(panel.classes.values()) or [0, 1] * panel.is_boolean
            for row_number, (label, colour) in enumerate(panel.lines):
                if classes:  # a mean of classes says nothing, so each model has a row of marks at each class
                    height = 0.7 / len(panel.lines)
                    for number in classes:
                        found = x[(low[:, column] == number) | (high[:, column] == number)]
                        bars = [(middle - half, 2 * half) for middle in found]
                        place = number + 0.35 - (row_number + 1) * height, 0.8 * height
                        chart.broken_barh(bars, place, color=colour, lw=0.5, label="" if number else label)
                else:
                    order, marker = 1 if colour == _TRUTH else 2, "." if len(x) < 100 else ""
                    chart.plot(x, mean[:, column], color=colour, lw=0.9, label=label, zorder=order + 2, marker=marker)
                    chart.fill_between(x, low[:, column], high[:, column], color=colour, alpha=0.25, lw=0, zorder=order)
                column += 1
            self._label(chart, panel)
        figure.align_ylabels()
        return figure

    @staticmethod
    def _label(chart: Any, panel: _Panel) -> None:
        plan, is_output = panel.plan, bool(panel.lines[0][0])
        name = plan.name if len(plan.name) <= 28 else "..." + plan.name[-25:]
        detail = ", ".join(filter(None, ("RMS" * panel.is_array, plan.unit)))
        text = name + f"\n[{detail}]" * bool(detail)
        chart.set_ylabel(text, rotation=0, ha="right", va="center", fontweight="bold" if is_output else "normal")
        chart.grid(color="#e6e6e6", linewidth=0.6)
        chart.set_axisbelow(True)
        chart.margins(x=0.005)
        chart.ticklabel_format(axis="y", useOffset=False)
        if panel.classes:
            chart.set_yticks(list(panel.classes.values()), [label[:20] for label in panel.classes])
        elif panel.is_boolean:
            chart.set_yticks([0, 1], ["false", "true"])
        if len(panel.lines) > 1:
            chart.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, borderpad=0)
