"""All of a plant's PLC links: joining them to the models, their objects under Plcs, and trying them out."""

import asyncio
from collections.abc import Callable, Iterator, Mapping

from opcua_onnx.config import schema
from opcua_onnx.config.faults import FaultKind
from opcua_onnx.config.loader import Config
from opcua_onnx.core.listeners import Listeners, Undo
from opcua_onnx.engine.plant import Plant
from opcua_onnx.system.off_loop import off_loop
from opcua_onnx.ua.client.connection import connect
from opcua_onnx.ua.client.peer import PeerError
from opcua_onnx.ua.links.claims import Claims
from opcua_onnx.ua.links.link import Link, target_of
from opcua_onnx.ua.links.losses import lossy
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import ORGANIZES, Node
from opcua_onnx.ua.stack.transport.security import Credentials

MAX_CLOCK_SKEW = 5  # seconds


class Links:
    """The links, in the configuration's order. They follow a ReloadConfiguration."""

    def __init__(
        self,
        plant: Plant,
        credentials: Credentials | None,
        writes: bool = True,
        make_credentials: Callable[[Config], Credentials] | None = None,
    ) -> None:
        """`make_credentials` is for a secured link that is added to a server which has none."""
        self._plant, self._writes, self._claims = plant, writes, Claims()
        self._credentials, self._make_credentials = credentials, make_credentials
        self._links = {name: self._make(name, settings) for name, settings in plant.config.plcs.items()}
        self._on_add: Listeners[Link] = Listeners()
        self._undo: dict[Link, list[Undo]] = {}
        self._retired: list[Link] = []  # until they have told their PLCs
        self._all_retired = asyncio.Event()
        self._retiring: asyncio.Future[list[None]] | None = None

    def __iter__(self) -> Iterator[Link]:
        return iter(self._links.values())

    def __len__(self) -> int:
        return len(self._links)

    def __getitem__(self, position: int) -> Link:
        return list(self)[position]

    def attach(self, attach: Callable[[Link], Undo]) -> None:
        """As `Plant.attach`."""

        def on_add(link: Link) -> None:
            self._undo.setdefault(link, []).append(attach(link))

        for link in self:
            on_add(link)
        self._on_add.subscribe(on_add)

    async def stop(self) -> None:
        await asyncio.gather(self.end_change(), *(link.stop() for link in self))

    async def prepare(self, config: Config) -> None:
        needed = any(plc.security.needs_certificate for plc in config.plcs.values())
        if needed and not self._credentials and (make := self._make_credentials):
            self._credentials = await off_loop(lambda: make(config))

    def begin_change(self, plcs: Mapping[str, schema.Plc]) -> None:
        """A link that differs in more than its tables is replaced. It gets its models as they are added anew."""
        for name, link in list(self._links.items()):
            if name not in plcs or _bare(plcs[name]) != _bare(link.settings):
                link.set_tables(_bare(link.settings))
                self._retired.append(self._links.pop(name))
                for undo in self._undo.pop(link, ()):
                    undo()
        self._all_retired = asyncio.Event()
        for name, settings in plcs.items():
            if (kept := self._links.pop(name, None)) is None:
                kept = self._make(name, _bare(settings))
                kept.start(after=self._all_retired)  # or an old link's last Quality 0 could land on a new result
                self._on_add.notify(kept)
            kept.set_tables(settings)
            self._links[name] = kept

    async def end_change(self) -> None:
        if self._retired:
            self._retiring, self._retired = asyncio.gather(*(link.stop() for link in self._retired)), []
        if self._retiring:
            await asyncio.shield(self._retiring)
        self._retiring = None
        self._all_retired.set()

    def _make(self, name: str, settings: schema.Plc) -> Link:
        return Link(name, settings, self._plant, self._credentials, self._writes, self._claims)


def _bare(settings: schema.Plc) -> schema.Plc:
    return settings.model_copy(update={"read": {}, "write": {}})


def add_link_nodes(link: Link, builder: Builder, kind: Node) -> Undo:
    path = f"Plcs.{link.name}"
    node = builder.add_object(
        builder.find("Plcs"), ORGANIZES, path, link.name, f"The link to {link.settings.endpoint.url}.", kind
    )
    for name, tag in (("Connected", link.connected), ("Error", link.error), ("ReconnectCount", link.reconnect_count)):
        builder.variable(f"{path}.{name}").tag = tag
    return lambda: builder.space.remove(node)


async def try_link(link: Link, config: Config, credentials: Credentials | None) -> int:
    """Report each linked node that is missing, of the wrong type or not writable. Gives how many are usable."""
    settings, report = link.settings, config.report
    try:
        async with connect(target_of(settings), lambda: credentials) as connection:
            await link.resolve(connection, link.tags)
    except PeerError as error:
        remedy = "Check the endpoint and the security settings, and that the PLC's OPC UA server is on."
        report.fault(
            settings.place("endpoint"), f"{link.name} ({settings.endpoint.url}) {error}", remedy, FaultKind.UNREACHABLE
        )
        return 0
    if abs(skew := connection.clock_skew) > MAX_CLOCK_SKEW:
        cause = f"the clock of {link.name} is {abs(skew):,.0f} s {'ahead of' if skew > 0 else 'behind'} this computer's"
        remedy = (
            "Set both by NTP. The link works, but its inputs carry the PLC's timestamps, and certificates may fail."
        )
        report.warn(settings.place("endpoint"), cause, remedy)
    for tag in link.tags:
        place = settings.places("write" if tag.written else "read").get(tag.path, settings.place("heartbeat"))
        if tag.fault:
            report.fault(
                place, tag.complaint(link.name), f"See `opcua-onnx browse {link.name}`, or change the tag in the PLC."
            )
        elif warning := lossy(tag):
            report.warn(place, *warning)
    for inbound in link.tables.inbound:
        if len({item for tag in inbound.inputs for item in tag.items}) > connection.max_read:
            cause = f"{link.name} reads {connection.max_read} nodes at once, too few for {inbound.runner.name}"
            report.warn(
                settings.place("read"), cause, "So that the inputs belong together, use a handshake or an array."
            )
    return sum(not tag.fault for tag in link.tags)
