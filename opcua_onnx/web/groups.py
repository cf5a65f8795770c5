"""The tables of named values that a card shows below its inputs. A feature adds a function to GROUPS."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from opcua_onnx.core.advice import grade
from opcua_onnx.core.tag import Tag
from opcua_onnx.engine.runner import Runner
from opcua_onnx.web.values import tag_grade


class Row(NamedTuple):
    """A named value: a number, Boolean, text or array, or None for no value."""

    name: str
    value: Any
    grade: str = "Good"
    unit: str = ""
    description: str = ""
    path: str = ""  # of its node below the model, if it has one, so that its NodeId is listed


def tag_rows(tags: Mapping[str, Tag], prefix: str) -> list[Row]:
    """A row for each tag, by its path, which is named without the prefix."""
    return [Row(path.removeprefix(prefix), tag.value, tag_grade(tag), path=path) for path, tag in tags.items()]


def _features(runner: Runner) -> Iterable[Row]:
    """Before the scaler, and only while the result that they led to can be used."""
    inputs, quality = runner.model.inputs, runner.publisher.status.code.quality
    for plan in inputs.plans:
        for name, formula in plan.features.features if plan.features else ():
            value = inputs.features.get(plan.name, {}).get(name) if quality else None
            yield Row(name, value, grade(quality), description=formula.text)


def _parameters(runner: Runner) -> Iterable[Row]:
    for name, value in runner.model.inputs.parameters.items():
        setting = runner.settings.parameters[name]
        yield Row(name, value, "Good", setting.unit or "", setting.description or "", f"Parameters.{name}")


def _health(runner: Runner) -> Iterable[Row]:
    return tag_rows(runner.model.health.tags, "Health.") if runner.model.health else ()


def _candidate(runner: Runner) -> Iterable[Row]:
    if not (shadow := runner.shadow) or not shadow.version.value:
        return
    yield Row("Version", shadow.version.value[:8], path="Candidate.Version")
    yield from tag_rows({f"Candidate.{name}": shadow.tags[name] for name in ("RunCount", "ErrorCount")}, "Candidate.")
    if error := shadow.publisher.error.value:
        yield Row("Error", error, path="Candidate.Error")
    for output in shadow.publisher.outputs:
        name, unit, difference = output.plan.name, output.plan.unit or "", shadow.differences[output.plan.name]
        yield Row(name, output.value, tag_grade(output), unit, "Its last result", f"Candidate.Outputs.{name}")
        what, unit = ("share that disagrees", "") if difference.is_share else ("mean difference", unit)
        yield Row(f"{name}, {what}", difference.value, "Good", unit, "Since Stage", f"Candidate.Differences.{name}")


def _corrections(runner: Runner) -> Iterable[Row]:
    units = {output.name: output.unit or "" for output in runner.settings.outputs} if runner.lab else {}
    for output, correction in runner.model.corrections.items():
        for name, tag in (("Bias", correction.bias), ("Uncorrected", correction.uncorrected)):
            yield Row(
                f"{output} {name.lower()}",
                tag.value,
                tag_grade(tag),
                units[output],
                path=f"Corrections.{output}.{name}",
            )
        if runner.lab and (reason := runner.lab.last_refusal.get(output)):
            yield Row(f"{output} last sample", f"refused: {reason}", "Uncertain")


# By title. A group without rows is not shown.
GROUPS: dict[str, Callable[[Runner], Iterable[Row]]] = {
    "Features": _features,
    "Parameters": _parameters,
    "Health": _health,
    "Corrections": _corrections,
    "Candidate": _candidate,
}
