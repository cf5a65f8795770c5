"""Recurrent state, which counts as a window of `memory` collects."""

from tests.simulation.fakes import network
from tests.simulation.feature import Feature
from tests.simulation.features.timing import Running

MEMORY = 3  # the simulated network forgets all that is older


class State(Feature):
    share = 0.4

    def fits(self):
        return self.model.run.get("everyCollects") == 1 or self.model.feature(Running).kind == "a handshake"

    def configure(self):
        block = {"name": "state", "type": "state", "from": "next", "shape": [2], "memory": MEMORY}
        self.model.settings["inputs"].append(block)

    def start(self):
        tags = self.model.runner.tags
        tags["Info.LoadedAt"].watch(self.forget)
        tags["ErrorCode"].watch(lambda: tags["ErrorCode"].value == 4 and self._starts.add(len(self._past)))

    def replaced(self):
        self.start()
        self._starts.add(len(self._past))  # it may go on, or begin anew

    def forget(self):
        self._past = []  # what each run that gave a value was fed
        self._starts = {0}  # where in that the state may have begun from zeros: an outage may restart it

    def published(self, run, expected):
        if expected:
            self._past.append(expected)

    def expect(self, expected):
        return [self._with_state(expected, self._past[start:]) for start in self._starts]

    def _with_state(self, expected, past):
        newest = expected.row.position
        state = [each.total for each in past[:-3:-1]] + [0, 0]
        remembered = {each.row.position: each.doubt for each in past[-MEMORY:] if each.row.position > newest - MEMORY}
        first = max(newest - MEMORY + 1, past[0].row.position if past else newest)
        skipped = sum(position not in remembered for position in range(first, newest))
        doubts = [expected.doubt, *(f"its state remembers that {doubt}" for doubt in remembered.values() if doubt)]
        if skipped > self.model.tolerate_missed * MEMORY:
            doubts.append(f"its state has skipped {skipped} of the last {MEMORY} collects")
        value = network(self.model.version.weight, expected.total, state)
        return expected._replace(value=value, doubt=next(filter(None, doubts), ""))
