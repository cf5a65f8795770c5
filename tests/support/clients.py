"""asyncua's client, addressed by the dotted paths that users know."""

import contextlib
import types

from asyncua import Client, ua

from tests.support.waiting import until


def node_id(path):
    return ua.NodeId(path, 3)


class Visitor:
    def __init__(self, client):
        self.client = client

    def node(self, path):
        return self.client.get_node(node_id(path))

    async def read(self, *paths):
        """DataValues, from one request."""
        nodes = [ua.ReadValueId(node_id(path), ua.AttributeIds.Value) for path in paths]
        parameters = ua.ReadParameters(TimestampsToReturn=ua.TimestampsToReturn.Both, NodesToRead=nodes)
        return await self.client.uaclient.read(parameters)

    async def values(self, *paths):
        return [result.Value.Value for result in await self.read(*paths)]

    async def value(self, path):
        return (await self.values(path))[0]

    async def status(self, path):
        return (await self.read(path))[0].StatusCode.name

    async def wait_for(self, path, value, timeout=20):
        async def has_value():
            return await self.value(path) == value

        try:
            await until(has_value, timeout)
        except AssertionError:
            error = await self.value(f"{path.split('.')[0]}.Error")
            raise AssertionError(f"{path} is {await self.value(path)!r}, not {value!r} (Error: {error!r})") from None

    async def write(self, values):
        """Status names, from one request. A plain value goes in its variable's own type."""
        writes = []
        for path, value in values.items():
            if not isinstance(value, ua.Variant | ua.DataValue):
                value = ua.Variant(value, ua.VariantType((await self.node(path).read_data_type()).Identifier))
            value = value if isinstance(value, ua.DataValue) else ua.DataValue(value)
            writes.append(ua.WriteValue(node_id(path), ua.AttributeIds.Value, Value=value))
        return [status.name for status in await self.client.uaclient.write(ua.WriteParameters(writes))]

    async def call(self, path, *arguments):
        """The status name, and the output values."""
        request = ua.CallMethodRequest(node_id(path.rpartition(".")[0]), node_id(path), list(arguments))
        (result,) = await self.client.uaclient.call([request])
        return result.StatusCode.name, [variant.Value for variant in result.OutputArguments or []]

    async def cycle(self, model, **inputs):
        """Write, Collect and Run. Gives what Run answered."""
        statuses = await self.write({f"{model}.Inputs.{name}": value for name, value in inputs.items()})
        assert set(statuses) == {"Good"}
        assert (await self.call(f"{model}.Collect"))[0] == "Good"
        return await self.call(f"{model}.Run")

    async def events(self, path=None):
        """A list that grows by our events at this notifier; by default, at the Server object."""
        received = []
        handler = types.SimpleNamespace(event_notification=received.append)
        subscription = await self.client.create_subscription(20, handler)
        kinds = [self.client.get_node(ua.NodeId(number, 2)) for number in (1101, 1102, 1103)]
        await subscription.subscribe_events(
            self.node(path) if path else self.client.nodes.server, kinds, queuesize=10_000
        )
        return received


@contextlib.asynccontextmanager
async def visit(url):
    async with Client(url, timeout=30, watchdog_intervall=60) as client:
        yield Visitor(client)
