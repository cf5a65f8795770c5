"""One drawn model: its settings, the features that drew them, and its oracle."""

from typing import NamedTuple

from tests.simulation.feature import Feature
from tests.simulation.oracle import Oracle

SEND_EVERY = 0.4  # seconds between a sender's writes


class Version(NamedTuple):
    weight: int  # in the model file
    scale: int  # of the datapoint `a`


class Model:
    def __init__(self, name, world, features):
        self.name, self.world = name, world
        self.settings = {
            "file": f"{name}.onnx",
            "timeout": "1500ms",
            "inputs": [],
            "outputs": [{"name": "Y", "tensor": "y"}],
        }
        self.points = {}  # the datapoints' settings, which are also in `settings`
        self.lengths = {}  # of those that are arrays
        self.linked = {}  # for a datapoint or command that follows the PLC, what sets it there
        self.kinds, self.offered = [], set()  # what has been drawn, and all that could have been
        self.version = self.on_disk = Version(2, 1)
        self.collect_period = self.run_period = SEND_EVERY  # while all is well
        self.tolerate_missed = 0
        self.rows_of_history = 1  # how many missed collects may follow the newest in a snapshot, and one
        self.runner = None
        self.features, self._hooks = [], {}
        for kind in features:
            feature = kind(self)
            if feature.fits() and world.random.random() < feature.share:
                self.features.append(feature)
                self.kinds.append(kind.__name__)
                feature.configure()
        self.oracle = Oracle(self)

    @property
    def collect(self):
        return self.settings.get("collect", {})

    @property
    def run(self):
        return self.settings.get("run", {})

    def choose(self, *kinds):
        """Draw one, and count the Good results under it."""
        self.offered.update(kinds)
        self.kinds.append(kind := self.world.random.choice(kinds))
        return kind

    def feature(self, kind):
        return next((feature for feature in self.features if isinstance(feature, kind)), None)

    def hooks(self, name):
        """That method of each feature that has its own."""
        if name not in self._hooks:
            default = getattr(Feature, name)
            self._hooks[name] = [getattr(f, name) for f in self.features if getattr(type(f), name) is not default]
        return self._hooks[name]

    def scaled(self, name, value):
        scale = self.version.scale if name == "a" else 1
        return [number * scale for number in (value if isinstance(value, tuple) else (value,))]


def duration(seconds):
    return f"{round(seconds * 1000)}ms"
