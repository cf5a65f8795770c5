"""All of a plant's PLC links: joining them to the models, their objects under Plcs, and trying them out."""

from opcua_onnx.config.faults import FaultKind
from opcua_onnx.config.loader import Config
from opcua_onnx.engine.plant import Plant
from opcua_onnx.ua.client.connection import connect
from opcua_onnx.ua.client.peer import PeerError
from opcua_onnx.ua.links.claims import Claims
from opcua_onnx.ua.links.link import Link, target_of
from opcua_onnx.ua.links.losses import lossy
from opcua_onnx.ua.stack.space.instances import Builder
from opcua_onnx.ua.stack.space.nodes import ORGANIZES, Node
from opcua_onnx.ua.stack.transport.security import Credentials

MAX_CLOCK_SKEW = 5  # seconds


def make_links(config: Config, plant: Plant, credentials: Credentials | None, writes: bool = True) -> list[Link]:
    claims = Claims()
    return [Link(name, settings, plant, credentials, writes, claims) for name, settings in config.plcs.items()]


def add_link_nodes(link: Link, builder: Builder, kind: Node) -> None:
    path = f"Plcs.{link.name}"
    builder.add_object(
        builder.find("Plcs"), ORGANIZES, path, link.name, f"The link to {link.settings.endpoint.url}.", kind
    )
    for name, tag in (("Connected", link.connected), ("Error", link.error), ("ReconnectCount", link.reconnect_count)):
        builder.variable(f"{path}.{name}").tag = tag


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
