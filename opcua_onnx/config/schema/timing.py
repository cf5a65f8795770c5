"""The keys that say when a model collects and runs."""

from typing import Annotated

from pydantic import Field

from opcua_onnx.config.fields import Duration, Name, Period, Section
from opcua_onnx.config.schema.formulas import FormulaText


class Collect(Section):
    """When the datapoints are collected."""

    every: Period | None = None
    on_change: Name | None = None
    """A datapoint whose change collects."""
    after_run: Name | None = None
    """A model whose runs collect."""
    tolerate_missed: Annotated[float, Field(ge=0, le=1)] = 0
    """The fraction of a window's rows, or of a state's memory, that may be missed before the result is Uncertain."""


class Run(Section):
    """When the model runs."""

    every: Period | None = None
    every_collects: Annotated[int, Field(gt=0)] | None = None


class Active(Section):
    """When the model's machine is running. At other times the model is Inactive."""

    when: FormulaText
    """A condition, evaluated at each collect."""
    after: Duration = 0
    """For how long it must have held."""
    keep: bool = False
    """Whether windows and state join the active periods, instead of being emptied."""
