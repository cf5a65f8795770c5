"""Puts a plant's models on an OPC UA server."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from asyncua.ua.object_ids import ObjectIds

import opcua_onnx
from opcua_onnx.access.certificates import default_application_uri
from opcua_onnx.access.users import Role
from opcua_onnx.config import schema
from opcua_onnx.engine.plant import Plant
from opcua_onnx.engine.reconfiguring.reconfigurer import Outcome, Reconfigurer
from opcua_onnx.engine.runner import Runner
from opcua_onnx.engine.swapping import Swapper
from opcua_onnx.ua.links.links import Links, add_link_nodes
from opcua_onnx.ua.models.candidate import attach_candidate
from opcua_onnx.ua.models.nodes import ModelNodes
from opcua_onnx.ua.models.reconfiguration import add_reload_configuration
from opcua_onnx.ua.stack.limits import Limits, MiB
from opcua_onnx.ua.stack.server import Product, Server
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import HAS_NOTIFIER, ORGANIZES
from opcua_onnx.ua.stack.transport.security import MODES, Credentials, Security
from opcua_onnx.ua.type_model import MODELS, MODELS_URI, TYPES_URI, load_types


def limits_for(runners: Iterable[Runner]) -> Limits:
    """The usual limits, with messages large enough for all of any one model's inputs or outputs."""
    plans = [runner.loaded.plan for runner in runners if runner.loaded]
    inputs = [
        sum(block.rows * p.data_type.dtype.itemsize for block in plan.blocks for p in block.datapoints)
        for plan in plans
    ]
    outputs = [sum(result.nbytes for result in plan.results.values()) for plan in plans]
    # Twice, since a FLOAT16 travels as a Float.
    return Limits(message_size=min(max(Limits().message_size, 2 * max([0, *inputs, *outputs]) + MiB), 2**31 - 1))


def build_server(
    settings: schema.Server,
    plant: Plant,
    links: Links,
    swapper: Swapper | None,
    credentials: Credentials | None,
    limits: Limits,
    reconfigurer: Reconfigurer | None = None,
) -> Server:
    security = Security()
    if settings.security:
        anonymous = Role.__members__.get(settings.security.anonymous.upper())
        modes = [MODES[mode] for mode in settings.security.modes]
        security = Security(modes, anonymous, credentials, settings.security.accept_expired)
    product = Product(
        name="opcua-onnx",
        uri="urn:opcua-onnx",
        version=opcua_onnx.__version__,
        built=Path(opcua_onnx.__file__).stat().st_mtime,
        application_uri=credentials.identity.application_uri if credentials else default_application_uri(),
        namespaces=(TYPES_URI, MODELS_URI),
    )
    server = Server(
        settings.endpoint.url,
        product,
        security,
        limits,
        plant.clock,
        plant.deadlines.catch_up,
        has_history=bool(settings.history),
    )
    space = server.space
    types, builder = load_types(space), Builder(space, MODELS)
    objects, folder_type = space.standard(ObjectIds.ObjectsFolder), space.standard(ObjectIds.FolderType)
    models = builder.add_object(objects, ORGANIZES, "Models", "Models", "The served models.", folder_type)
    models.event_sinks = {}
    space.link(space.standard(ObjectIds.Server), HAS_NOTIFIER, models)
    builder.add_object(objects, ORGANIZES, "Plcs", "Plcs", "The links to PLCs.", folder_type)
    plant.attach(lambda runner: ModelNodes(runner, builder, types, swapper).close)
    plant.attach(lambda runner: attach_candidate(runner, builder, types["OnnxModelType"], swapper, plant.deadlines))
    links.attach(lambda link: add_link_nodes(link, builder, types["PlcLinkType"]))
    add_reload_configuration(builder, reconfigurer)

    def widen_limits(outcome: Outcome) -> None:
        """For the connections that are made from now on."""
        size = limits_for(plant.runners[name] for name in outcome.added + outcome.changed).message_size
        if size > max(Limits().message_size, server.limits.message_size):
            server.limits = dataclasses.replace(server.limits, message_size=size)

    if reconfigurer:
        reconfigurer.on_applied.subscribe(widen_limits)
    return server
