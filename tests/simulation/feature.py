"""What a feature of the server tells the simulation: its settings, its faults, and what it makes of the truth."""


def fault(method):
    """Marks a method of a feature as a step that the simulation may take at any time before the faults stop."""
    method.is_fault = True
    return method


class Feature:
    """One feature of one model. Every method is optional."""

    share = 1.0  # of the models that it fits

    def __init__(self, model):
        self.model, self.world, self.random = model, model.world, model.world.random

    @classmethod
    def faults(cls):
        return [name for name, member in vars(cls).items() if getattr(member, "is_fault", False)]

    def fits(self):
        """Whether it goes with what the features before it have drawn."""
        return True

    def configure(self):
        """Draw its keys into `model.settings`, `model.points` or `world.document`."""

    def save(self):
        """Write the files that go with the model file."""

    def start(self):
        """The server has started, perhaps not for the first time, and `model.runner` is new."""

    def replaced(self):
        """A ReloadConfiguration has changed the model, and `model.runner` is new. It has not started yet."""

    def restart(self):
        """The server is down, and is about to read its files again."""

    def act(self):
        """The model's client, or the PLC's program, has sent new samples, and may do more."""

    def sample(self, name, sample):
        """The true sample of a datapoint now, given what the features before it hold it to be."""
        return sample

    def missed(self):
        """How many collects have been missed since the last one, at least."""
        return 0

    def place(self, position):
        """Where on the time axis the collect that has just been stored belongs."""
        return position

    def feed(self, block, numbers, rows):
        """The numbers that an input is fed, flattened, given what they would be without this feature."""
        return numbers

    def expect(self, expected):
        """What the output may be in place of this `Expected`. A choice that the manual leaves open gives several."""
        return [expected]

    def published(self, run, expected):
        """A run has ended. `expected` is the truth about what it was fed, or None if it gave no usable value."""

    def forget(self):
        """A Reset or a restart has emptied the model."""

    def stale(self):
        """Why the output must not be Good now, whatever its value; or nothing."""

    def check(self):
        """Call `world.fail` if anything else is amiss. This follows every step."""

    def has_recovered(self):
        return True
