"""What may not differ between the version being served and the one that is to take its place."""

from collections.abc import Mapping

from opcua_onnx.config import schema
from opcua_onnx.config.faults import UnusableError
from opcua_onnx.config.rules import datapoints
from opcua_onnx.core.plan import DatapointPlan, Plan, Transform
from opcua_onnx.core.predict import parameters
from opcua_onnx.core.tensors.operand import Operand
from opcua_onnx.loading.models import Loaded

RESTART = "Clients rely on that. Change the model's entry and run `opcua-onnx reload`, or restart the server."


def require_same_names(old: schema.Model, new: schema.Model) -> None:
    """Links and other models are wired to these names, even while a remote model has no nodes for them."""
    if bool(old.file) != bool(new.file):
        raise UnusableError("the model would change between `file` and `remote`", "Run `opcua-onnx reload`.")
    if bool(old.baseline) != bool(new.baseline):
        raise UnusableError(f"Health would be {'removed' if old.baseline else 'added'} with the `baseline`", RESTART)
    if added := [name for name in new.parameters if name not in old.parameters]:
        raise UnusableError(f"the parameter {added[0]} would be added", RESTART)
    for what, before, after in (
        ("datapoints", sorted(datapoints(old)), sorted(datapoints(new))),
        ("outputs", [output.name for output in old.outputs], [output.name for output in new.outputs]),
    ):
        if before != after:
            raise UnusableError(f"the {what} would change from {', '.join(before)} to {', '.join(after)}", RESTART)


def changed_node(old: Plan, new: Plan) -> str:
    """What would differ in the nodes; empty if nothing. The plans have passed `require_same_names`."""
    if len(old.inputs) != len(new.inputs):
        return f"the number of inputs would change from {len(old.inputs)} to {len(new.inputs)}"
    if old.has_predict != new.has_predict:
        return f"Predict would be {'removed' if old.has_predict else 'added'}: a model with state or hour() has none"
    if len(old.blocks) != len(new.blocks):
        return "the model would gain or lose `dataPoints` of its own"
    for before, after in zip(old.blocks, new.blocks, strict=True):
        if before.kind is not after.kind:
            return f"the input {after.name} would change from the type {before.kind} to {after.kind}"
        one, other = (Operand(each.fed.data_type, each.formed.shape) for each in (before, after))
        if one.data_type is not other.data_type or (before.datapoints and one != other):
            return f"the input {after.name} would change from {one} to {other}"
    points = new.datapoints
    for name, point in old.datapoints.items():
        if (was := _form(point)) != (becomes := _form(points[name])):
            return f"the datapoint {name} would change from {was} to {becomes}"
    for output, successor in zip(old.outputs, new.outputs, strict=True):
        was, becomes = (each.data_type.name + " array" * each.is_array for each in (output, successor))
        if was != becomes:
            return f"the output {output.name} would change from {was} to {becomes}"
    # Callers give Predict's arguments by position.
    if old.has_predict and (was := _arguments(old)) != (becomes := _arguments(new)):
        return f"the arguments of Predict would change from {was} to {becomes}"
    return ""


def _form(point: DatapointPlan) -> str:
    size = list(point.shape) if point.shape else f"[{point.length}]" if point.length else ""
    return f"{'a constant ' * point.constant}{point.data_type.name} {size}".strip()


def _arguments(plan: Plan) -> str:
    return ", ".join(each.point.name + f"[{each.length}]" * bool(each.length) for each in parameters(plan))


def require_same_classes(old: schema.Model, classes: Mapping[str, tuple[str | int, ...] | None], new: Loaded) -> None:
    """An output that goes by position in a ZipMap would mean another class, unless its settings were changed too.

    `classes` are those of the old model file, by output tensor.
    """
    before = {output.name: output for output in old.outputs}
    for output, plan in zip(new.settings.outputs, new.plan.outputs, strict=True):
        if (was := before.get(output.name)) and plan.classes and was.labels == output.labels:
            _require_same_numbers(output.name, classes.get(was.tensor or plan.tensor), plan.classes)
        if not was or (output.index is None and output.transform is not Transform.ARGMAX):
            continue
        then, now = classes.get(was.tensor or plan.tensor), new.backend.info.outputs[plan.tensor].classes
        untouched = (was.index, was.transform, was.labels) == (output.index, output.transform, output.labels)
        if then and now and then != now and untouched:
            listed = [", ".join(map(str, each)) for each in (then, now)]
            cause = f"the classes have changed from [{listed[0]}] to [{listed[1]}], and {output.name} goes by position"
            if output.transform is Transform.ARGMAX:
                raise UnusableError(cause, "Give it `labels` in the new order.")
            meant = then[min(output.index or 0, len(then) - 1)]
            raise UnusableError(cause, f"Write `class: {meant}` in place of `index: {output.index}`.")


def _require_same_numbers(name: str, then: tuple[str | int, ...] | None, now: tuple[int, ...]) -> None:
    if then and then != now:
        cause = f"the classes have changed from {list(then)} to {list(now)}, and the labels of {name} go by position"
        raise UnusableError(cause, "Give it `labels` for the new classes.")
