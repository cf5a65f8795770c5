"""Which variable each tag of each PLC belongs to, however its address is spelt and whichever link leads to it."""

from collections.abc import Hashable, Iterable

from asyncua.ua.status_codes import StatusCodes

from opcua_onnx.ua.links.remote_tag import RemoteTag


class Claims:
    """Shared by all links. A tag that is written, and linked a second time, is refused to both of its variables."""

    def __init__(self) -> None:
        self._holders: dict[Hashable, dict[RemoteTag, str]] = {}  # of each node, with the names of their links
        self._held: dict[RemoteTag, Hashable] = {}

    def claim(self, tag: RemoteTag, plc: str, server: Hashable) -> None:
        """Call this as soon as the tag has been found, before anything can be written to it."""
        if tag.member.startswith("Inputs."):
            return  # an input may well follow a tag that a result is written to
        assert tag.item
        self.release([tag])
        node, index = tag.item.node, tag.address.index
        key = self._held[tag] = server, tag.namespace or node.NamespaceIndex, node.Identifier
        holders = self._holders.setdefault(key, {})
        for other, its_plc in holders.items():
            overlap = None in (index, other.address.index) or index == other.address.index
            if overlap and (tag.written or other.written):
                tag.lose(
                    f"is also linked to {other.path}, as {other.address} on {its_plc}", StatusCodes.BadNodeIdExists
                )
                other.lose(f"is also linked to {tag.path}, as {tag.address} on {plc}", StatusCodes.BadNodeIdExists)
        holders[tag] = plc

    def release(self, tags: Iterable[RemoteTag]) -> None:
        for tag in tags:
            if (key := self._held.pop(tag, None)) is not None:
                del self._holders[key][tag]
                if not self._holders[key]:
                    del self._holders[key]
