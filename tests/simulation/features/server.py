"""What befalls the whole server, and new versions of a model."""

from tests.simulation.feature import Feature, fault
from tests.simulation.features.candidate import Deployment
from tests.simulation.model import Version


class Server(Feature):
    @fault
    def pause(self):
        seconds = self.random.choice((0.3, 1, 4)) * self.random.random()
        self.world.note("  for %.2f s", seconds)
        self.world.loop.pause(seconds)

    @fault
    def restart_server(self):
        restart(self.world)


def restart(world):
    swaps = [feature for model in world.models.values() if (feature := model.feature(Swaps))]
    world.loop.advance(10, until=lambda: not any(each.coming for each in swaps))
    if world.random.random() < 0.5:  # a kill: the PLC is told nothing
        world.begin("cut", "reset")
    world.stop()
    world.loop.advance(max(0.05, world.random.random()))  # no thread of the old process outlives it
    for model in world.models.values():
        for hook in model.hooks("restart"):
            hook()
    world.start()


class Swaps(Feature):
    """A version is the model file together with the scale that it was trained for."""

    share = 0.08

    def configure(self):
        self.world.keeps_versions = True
        self._history = [self.model.version]
        self._rejected = None  # what was on the disk at the last Rollback
        self.coming = None  # the history, once the swap under way has been made
        self._deployment = Deployment(self.model)

    def start(self):
        self.model.runner.tags["Info.LoadedAt"].watch(self._switched)
        self._deployment.start()
        self._applied_scale = self.model.on_disk.scale

    def replaced(self):
        """A ReloadConfiguration loads the files again if a version setting has changed, as before a Stage."""
        if self.model.on_disk.scale != self._applied_scale:
            self._history, self._rejected = self._with_disk(), None
            self.model.version = self._history[-1]
        self.start()

    def restart(self):
        if self.model.on_disk != self._rejected:
            self._history, self._rejected = self._with_disk(), None
        self.model.version = self._history[-1]

    @fault
    def reload(self):
        if not self.coming:
            self._retrain()
            self._applied_scale = self.model.on_disk.scale
            self._swap(False, self._with_disk())

    @fault
    def rollback(self):
        if len(self._history) < 2:
            self.reload()
        elif not self.coming:
            self._swap(True, self._history[:-1])

    @fault
    def deploy(self):
        """Stage a candidate, with another scale or not; or promote the one that is staged."""
        if self.coming:
            return
        if staged := self._deployment.staged:
            rejected = self._rejected

            def done(error):
                self._rejected, self.coming = rejected if error else self._rejected, None
                if error and self.world.is_up and not self.model.runner.shadow.harm:
                    self.world.fail(f"a Promote of {self.model.name} was refused: {error}")
                self.world.count("promotions refused" if error else "promotions made")

            self._applied_scale = self.model.on_disk.scale
            self.coming, self._rejected = [*self._history, staged], self.model.on_disk
            self._deployment.candidate.promote(done)
        else:
            if self.random.random() < 0.5:
                self._retrain()
            self.coming = self._history  # so that the configuration stays as it is meanwhile
            self._deployment.stage(lambda: setattr(self, "coming", None))
            self.world.loop.advance(2, until=lambda: not self.coming)
            self.world.loop.advance(2 * self.random.random())

    def check(self):
        self._deployment.check()

    @fault
    def restart_with_new_version(self):
        if not self.coming:
            self._retrain()
            restart(self.world)

    def _retrain(self):
        weight, scale = self.model.on_disk
        more_weight, more_scale = self.random.choice(((1, 0), (1, 1), (1, 1), (0, 1)))
        self.model.on_disk = Version(weight + more_weight, scale + more_scale)
        self.world.note("  the disk has %s", self.model.on_disk)
        self.world.save(self.model)

    def _with_disk(self):
        return self._history + [self.model.on_disk] * (self.model.on_disk != self._history[-1])

    def _swap(self, back, history):
        def done(error):
            if error and self.world.is_up:
                self.world.fail(f"a swap of {self.model.name} was refused: {error}")
            self.coming = None

        self.coming, self._rejected = history, self.model.on_disk if back else None
        self.world.swapper.swap(self.model.runner, back, done)

    def _switched(self):
        self._history = self.coming
        self.model.version = self._history[-1]
        self.world.note("%s serves %s", self.model.name, self.model.version)
        self.world.count("swaps made")
