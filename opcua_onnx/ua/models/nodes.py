"""A model's object: its nodes, each a view of one of the engine's tags."""

import contextlib
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua.object_ids import ObjectIds

from opcua_onnx.core.collect.datapoint import Datapoint
from opcua_onnx.core.plan import SignalPlan
from opcua_onnx.core.tag import Tag, same
from opcua_onnx.core.tensors.operand import DataType, Operand
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.swapping import Swapper
from opcua_onnx.ua.models import methods, writes
from opcua_onnx.ua.models.alarms import add_alarms
from opcua_onnx.ua.models.corrections import add_corrections
from opcua_onnx.ua.models.events import ModelEvents
from opcua_onnx.ua.models.logs import LogNodes
from opcua_onnx.ua.models.parameters import parameter_writer
from opcua_onnx.ua.models.units import engineering_units
from opcua_onnx.ua.stack.encoding.binary import node_id
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import HAS_COMPONENT, HAS_NOTIFIER, HAS_PROPERTY, ORGANIZES, Node, Variable
from opcua_onnx.ua.type_model import KINDS

# By whether there is a unit, and a range (Part 8, 5.3.2).
_VARIABLE_TYPES = {
    (False, False): ObjectIds.BaseDataVariableType,
    (True, False): ObjectIds.AnalogUnitType,
    (False, True): ObjectIds.AnalogItemType,
    (True, True): ObjectIds.AnalogItemType,
}


class ModelNodes:
    """The object of one model, until `close` removes it."""

    def __init__(self, runner: Runner, builder: Builder, types: dict[str, Node], swapper: Swapper | None) -> None:
        self._runner, self._builder, self._types = runner, builder, types
        folder, name = builder.find("Models"), runner.name
        self._node = builder.add_object(folder, ORGANIZES, name, name, f"The model {name}.", types["OnnxModelType"])
        self._node.event_sinks = {}
        builder.space.link(folder, HAS_NOTIFIER, self._node)
        if runner.model.health:
            builder.add_member(self._node, HAS_COMPONENT, self._declaration("Health"))
        self._undo = contextlib.ExitStack()
        if runner.alarms:
            self._undo.callback(add_alarms(runner, builder, types["OnnxModelType"]))
        if runner.lab:
            add_corrections(runner, builder, self._node, types["OnnxModelType"])
        for path, tag in runner.tags.items():
            builder.variable(f"{name}.{path}").tag = tag
        self._add_parameters()
        writes.bind_commands(runner, builder)
        methods.bind_methods(runner, builder)
        if swapper:
            methods.bind_swaps(runner, swapper, builder)
        logs, events = LogNodes(runner, builder), ModelEvents(self._node, types, runner.clock)
        for undo in (
            logs.close,
            runner.logs.on_complete.subscribe(logs.update),
            runner.tags["Commands.Heartbeat"].watch(logs.update_if_changed),
            runner.publisher.on_event.subscribe(events.raise_event),
            runner.on_load.subscribe(self._show_plan),
        ):
            self._undo.callback(undo)
        self._has_signals = False
        if runner.loaded:
            self._show_plan()

    def close(self) -> None:
        self._undo.close()
        self._builder.space.remove(self._node)

    def _show_plan(self) -> None:
        """Datapoints and outputs get their nodes once, and keep them across swaps."""
        if not self._has_signals:
            self._has_signals = True
            for point in self._runner.model.inputs.datapoints.values():
                self._add_datapoint(point)
            self._add_outputs()
            if self._runner.inference.predictor:
                predict = self._builder.add_member(self._node, HAS_COMPONENT, self._declaration("Predict"))
                methods.bind_predict(self._runner, self._builder, predict)
        self._describe_signals()
        self._show_tensors()

    def _declaration(self, *names: str) -> Node:
        node: Node | None = self._types["OnnxModelType"]
        for name in names:
            node = node and node.child(name)
        assert node
        return node

    def _add_signal(self, folder: str, plan: SignalPlan, tag: Tag, description: str = "") -> Variable:
        builder = self._builder
        parent, kind = builder.find(f"{self._runner.name}.{folder}"), _VARIABLE_TYPES[bool(plan.unit), bool(plan.range)]
        variable = builder.add_variable(
            parent, plan.name, plan.description or description, tag, KINDS[plan.data_type], kind
        )
        if plan.unit:
            units = ua.Variant(engineering_units(plan.unit))
            builder.add_property(
                variable, "EngineeringUnits", f"The unit of {plan.name}.", ObjectIds.EUInformation, units
            )
        if plan.range:
            variable.eu_range, limits = plan.range, ua.Variant(ua.Range(*plan.range))
            builder.add_property(variable, "EURange", f"The range of {plan.name}.", ObjectIds.Range, limits)
        return variable

    def _add_datapoint(self, point: Datapoint) -> None:
        plan = point.plan
        variable = self._add_signal("Inputs", plan, point)
        if plan.length:
            variable.rank, variable.dimensions = 1, (plan.length,)
        variable.writable = writes.datapoint_writer(self._runner, point)

    def _add_parameters(self) -> None:
        parameters = self._runner.parameters
        if parameters.settings:
            self._builder.add_member(self._node, HAS_COMPONENT, self._declaration("Parameters"))
        for name, each in parameters.settings.items():
            plan = SignalPlan(name=name, data_type=DataType.DOUBLE, unit=each.unit, range=each.range)
            variable = self._add_signal(
                "Parameters", plan, parameters.tags[name], each.description or "Used by formulas."
            )
            variable.writable = parameter_writer(parameters, name)

    def _add_outputs(self) -> None:
        declaration = self._declaration("Outputs", "<Output>", "ChangeTime")
        for output in self._runner.publisher.outputs:
            plan = output.plan
            variable = self._add_signal("Outputs", plan, output)
            if plan.is_array:
                variable.rank = 1
            change_time = self._builder.add_member(variable, HAS_PROPERTY, declaration)
            assert isinstance(change_time, Variable)
            change_time.tag = output.change_time

    def _describe_signals(self) -> None:
        """For those without a configured description. Another version may have other tensors and indices."""
        assert self._runner.loaded
        plan, name = self._runner.loaded.plan, self._runner.name
        for point in plan.datapoints.values():
            fed = " and ".join(block.name for block in plan.inputs if point in block.datapoints)
            least = f", in at least {point.length} elements" if point.length and point.shape is None else ""
            text = f"Feeds the tensor {fed}{least}." if fed else "Used by formulas."
            self._builder.find(f"{name}.Inputs.{point.name}").description = point.description or text
        for output in plan.outputs:
            part = "From" if output.index is None else f"From element {output.index} of"
            text = f"{part} the tensor {output.tensor}."
            self._builder.find(f"{name}.Outputs.{output.name}").description = output.description or text

    def _show_tensors(self) -> None:
        assert self._runner.loaded
        plan, inputs, builder = self._runner.loaded.plan, self._runner.model.inputs, self._builder
        folder = builder.find(f"{self._runner.name}.Tensors")
        for position, block in enumerate(plan.inputs):
            path = self._show_tensor(folder, "Input", position, block.name, block.fed)
            builder.variable(f"{path}.Fill").tag = inputs.fill_tags[position]
            fed = builder.variable(f"{path}.LastFed")
            fed.tag, fed.kind = inputs.fed_tags[position], KINDS[block.fed.data_type]
            fed.data_type = node_id(fed.kind)
            self._show_names(builder.find(path), block.features.columns if block.features else None)
        for position, (name, operand) in enumerate(plan.results.items()):
            self._show_tensor(folder, "Output", position, name, operand)
        surplus = len(plan.results) + 1
        while node := folder.child(f"Output{surplus}"):  # the version before had more
            builder.space.remove(node)
            surplus += 1

    def _show_names(self, tensor: Node, columns: tuple[str, ...] | None) -> None:
        """Only an input with `features` or `scaler` has this member, and a version may bring or drop those."""
        node = tensor.child("Names")
        if columns is None:
            if node:
                self._builder.space.remove(node)
            return
        declaration = self._types["InputTensorType"].child("Names")
        assert declaration
        node = node or self._builder.add_member(tensor, HAS_COMPONENT, declaration)
        assert isinstance(node, Variable)
        if not same(names := np.array(columns, object), node.tag.value):
            node.tag.set(names, 0, self._runner.clock.wall(), self._runner.clock.wall())

    def _show_tensor(self, folder: Node, side: str, position: int, name: str, operand: Operand) -> str:
        builder, label = self._builder, f"{side}{position + 1}"
        path = f"{self._runner.name}.Tensors.{label}"
        if not folder.child(label):
            declaration = self._declaration("Tensors", f"<{side}>")
            builder.add_member(folder, HAS_COMPONENT, declaration, label)
        values: dict[str, Any] = {
            "Name": name,
            "DataType": operand.data_type.name,
            "Shape": np.array(operand.shape, np.uint32),
        }
        for member, value in values.items():
            tag, now = builder.variable(f"{path}.{member}").tag, self._runner.clock.wall()
            if not same(value, tag.value):
                tag.set(value, 0, now, now)
        return path
