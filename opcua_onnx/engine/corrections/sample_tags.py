"""The handshake by which a client or a PLC gives a lab sample without calling a method."""

from opcua_onnx.core.collect.sources import Command
from opcua_onnx.core.quality import BAD_NO_COMMUNICATION, GOOD
from opcua_onnx.core.tag import Clock, Tag, same
from opcua_onnx.engine.corrections.lab import Lab, Outcome, Refusal


class SampleTags:
    """`Corrections.<output>`. A change of Request to a number other than 0 gives the sample in Measured and Age."""

    def __init__(self, lab: Lab, output: str, clock: Clock) -> None:
        self._lab, self._output, self._clock, now = lab, output, clock, clock.wall()
        self.measured, self.age, self.request = Tag(None, now), Tag(0.0, now), Tag(0, now)
        self._ack, self._accepted = Tag(0, now), Tag(False, now)
        self._changes = 0  # of Request. Only the newest is answered
        self._seen: float | None = None  # when a link saw a Request whose sample is still to be read

    @property
    def tags(self) -> dict[str, Tag]:
        """By their paths below the model."""
        correction = self._lab.corrections[self._output]
        tags = {"Measured": self.measured, "Age": self.age, "Request": self.request, "Ack": self._ack}
        tags |= {"Accepted": self._accepted, "Bias": correction.bias, "Uncorrected": correction.uncorrected}
        return {f"Corrections.{self._output}.{name}": tag for name, tag in tags.items()}

    @property
    def commands(self) -> dict[str, Command]:
        """How each tag follows a PLC."""
        commands = {"Measured": self._following(self.measured), "Age": self._following(self.age)}
        commands["Request"] = Command(self._read_request, self._find_request, lambda: self._read_request(0))
        return {f"Corrections.{self._output}.{name}": command for name, command in commands.items()}

    def write(self, tag: Tag, value: float | None, status_code: int = GOOD) -> None:
        """Give Measured or Age its value."""
        if not same(value, tag.value):
            tag.set(value, status_code, now := self._clock.wall(), now)

    def write_request(self, number: int, fault: str = "") -> bool:
        """Take a client's write, and say whether it gives a sample. With a `fault`, that is refused."""
        # A client that writes in every cycle gives a restarted server the Request that it has already taken.
        if not self._changes and number == self._lab.biases.last_request(self._output):
            fault = "its Request has the number of the last one before the restart"
        if gives := self._change(number):
            self._give(0, fault)
        return gives

    def _following(self, tag: Tag) -> Command:
        def write(value: float) -> None:
            self.write(tag, value)

        return Command(write, write, lambda: self.write(tag, None, BAD_NO_COMMUNICATION))

    def _read_request(self, number: int) -> None:
        """A Read is not atomic, so the sample is taken from the Read after the one that showed the Request."""
        if self._change(number):
            self._seen = self._clock.monotonic()
        elif self._seen is not None:
            seen, self._seen = self._seen, None
            self._give(self._clock.monotonic() - seen)

    def _find_request(self, number: int) -> None:
        if self._change(number):
            self._give(0, "its Request was pending when the link came up")

    def _change(self, number: int) -> bool:
        """Take a value of Request, and say whether it gives a sample."""
        if number == self.request.value and (number or self._changes):
            return False
        self._changes, self._seen, now = self._changes + 1, None, self._clock.wall()
        self.request.update(number, now)
        if number in (0, self._ack.value):  # a number that is used again must not get its earlier answer
            self._ack.update(0, now)
            self._accepted.update(False, now)
        return bool(number)

    def _give(self, waited: float, fault: str = "") -> None:
        number, change, measured, age = self.request.value, self._changes, self.measured.value, self.age.value

        def answer(outcome: Outcome) -> None:
            if change == self._changes:
                self._accepted.update(not outcome.refusal, self._clock.wall())
                self._ack.update(number, self._clock.wall())

        if measured is None or age is None:
            fault = fault or f"{'Measured' if measured is None else 'Age'} has no value"
        if fault:
            self._lab.note(self._output, "a lab sample", outcome := Outcome(None, Refusal.OUT_OF_RANGE, fault))
            answer(outcome)
        else:
            self._lab.take(self._output, measured, age + waited if age >= 0 else age, answer, number)
