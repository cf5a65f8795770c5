"""A model's Warning tag: what needs attention while results go on."""

from opcua_onnx.core.quality import OK, ErrorCode, Status
from opcua_onnx.core.tag import Clock, Tag
from opcua_onnx.core.text import printable

MAX_LENGTH = 2000


class Warnings:
    """One text for each thing that can warn, joined in the tag."""

    def __init__(self, clock: Clock) -> None:
        self.tag = Tag("", clock.wall())
        self.doubt = OK  # what every run gets from now on
        self._clock = clock
        self._texts: dict[str, tuple[str, bool]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._texts

    def set(self, key: str, text: str, uncertain: bool = False) -> None:
        """An empty text ends the warning. One that is `uncertain` makes the results Uncertain while it lasts."""
        if text:
            self._texts[key] = printable(text), uncertain
        elif self._texts.pop(key, None) is None:
            return
        doubts = [Status(ErrorCode.UNCERTAIN_INPUT, each) for each, uncertain in self._texts.values() if uncertain]
        self.doubt = doubts[0] if doubts else OK
        self.tag.update("; ".join(each for each, _ in self._texts.values())[:MAX_LENGTH], self._clock.wall())
