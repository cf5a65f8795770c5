"""The models of tests/stack on a stock asyncua server, built the way that its documentation shows."""

import asyncio

from asyncua import Server, ua

from opcua_onnx.ua.type_model import MODELS_URI, NODESET
from tests.support.wire import floats, node


async def stock_server(url):
    server = Server()
    await server.init()
    server.set_endpoint(url)
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    await server.import_xml(str(NODESET))
    assert await server.register_namespace(MODELS_URI) == 3
    folder = await server.nodes.objects.add_folder(node("Models"), "3:Models")
    await folder.set_event_notifier([ua.EventNotifier.SubscribeToEvents])
    await server.nodes.server.add_reference(folder, ua.ObjectIds.HasNotifier)
    pair = {"Inputs.A": 0.0, "Inputs.B": 0.0, "Outputs.X": 0.0, "Outputs.Y": 0.0}
    wave = {"Inputs.Wave": [0.0] * 2048, "Outputs.Twice": [0.0] * 2048}
    for name, variables in (("M", pair), ("W", wave), ("Slow", pair)):
        await _add_model(server, folder, name, variables)
    await server.get_node(node("M.Inputs.A")).add_property(node("M.Inputs.A.EURange"), "0:EURange", ua.Range(0, 200))
    return server


async def _add_model(server, folder, name, variables):
    kind = await server.nodes.base_object_type.get_child("2:OnnxModelType")
    model = await folder.add_object(node(name), f"3:{name}", kind.nodeid)
    await folder.add_reference(model, ua.ObjectIds.HasNotifier)
    events = await server.get_event_generator(ua.NodeId(1101, 2), model)
    for path, value in variables.items():
        side, _, label = path.partition(".")
        parent = server.get_node(node(f"{name}.{side}"))
        variable = await parent.add_variable(node(f"{name}.{path}"), f"3:{label}", floats(value))
        await variable.set_writable(side == "Inputs")

    async def collect(parent, *arguments):
        return [ua.Variant(True)]

    async def run(parent, *arguments):
        values = [await server.get_node(node(f"{name}.{path}")).read_value() for path in variables]
        if name == "Slow":
            await asyncio.sleep(min(values[0] / 1e6, 5))
        for path, value in zip(list(variables)[len(values) // 2 :], values, strict=False):
            factor = 1 if name == "Slow" else 2
            result = [factor * each for each in value] if isinstance(value, list) else factor * value
            await server.get_node(node(f"{name}.{path}")).write_value(floats(result))
        events.event.RunId = (events.event.RunId or 0) + 1
        await events.trigger(message=f"{name} has run")
        return [ua.Variant(events.event.RunId, ua.VariantType.UInt32), ua.Variant(192, ua.VariantType.UInt16)]

    async def predict(parent, *arguments):
        return [*(floats(2 * each.Value) for each in arguments), ua.Variant(192, ua.VariantType.UInt16)]

    for label, handler in (("Collect", collect), ("Run", run), ("Predict", predict)):
        server.link_method(server.get_node(node(f"{name}.{label}")), handler)
