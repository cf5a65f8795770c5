"""The triggering model (Part 4, 5.13.1.6): items that only sample are reported when another item has a notification."""

from collections.abc import Iterable

from opcua_onnx.ua.stack.subscriptions.items import Item


class TriggeringLinks:
    """The links between the monitored items of one subscription, from a triggering item to its items to report."""

    def __init__(self) -> None:
        self.count = 0
        self._targets: dict[Item, dict[Item, None]] = {}  # ordered sets
        self._sources: dict[Item, set[Item]] = {}

    def targets(self, source: Item) -> Iterable[Item]:
        return self._targets.get(source, ())

    def has(self, source: Item, target: Item) -> bool:
        return target in self._targets.get(source, ())

    def add(self, source: Item, target: Item) -> None:
        self.count += not self.has(source, target)
        self._targets.setdefault(source, {})[target] = None
        self._sources.setdefault(target, set()).add(source)

    def remove(self, source: Item, target: Item) -> None:
        self.count -= 1
        del self._targets[source][target]
        self._sources[target].remove(source)

    def forget(self, item: Item) -> None:
        """A deleted item takes its links with it, in both directions."""
        for target in list(self._targets.get(item, ())):
            self.remove(item, target)
        for source in list(self._sources.get(item, ())):
            self.remove(source, item)
        self._targets.pop(item, None)
        self._sources.pop(item, None)
