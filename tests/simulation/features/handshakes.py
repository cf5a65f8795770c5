"""Request and Ack, or Trigger and Done: an answer belongs to the inputs that came with its request."""

from tests.simulation.feature import Feature
from tests.simulation.features.timing import Running


class Handshake(Feature):
    def fits(self):
        return self.model.feature(Running).kind == "a handshake"

    def configure(self):
        self.command = self.model.choose("Request", "Request", "Trigger")
        self.number = 0
        self._asked_at = {}

    def act(self):
        model = self.model
        self.number += 1
        self._asked_at[self.number] = self.world.loop.now
        self.world.note("%s gets request %d", model.name, self.number)
        if self.command in model.linked:
            model.linked[self.command](self.number, 0)
        elif self.command == "Request":
            model.runner.control.command("Request", self.number)
        else:
            model.runner.control.command("Trigger", False)
            model.runner.control.command("Trigger", True)

    def stale(self):
        tags = self.model.runner.tags
        number = self.number if tags["Commands.Done"].value else tags["Commands.Ack"].value
        return number and self.mismatch(number, self.model.oracle.shown.row)

    def mismatch(self, number, row):
        self.world.count("answers judged")
        if row.time < self._asked_at[number]:
            return f"it answers request {number} with a collect from before it"
