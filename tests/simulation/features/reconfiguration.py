"""ReloadConfiguration: what a changed model takes over from its predecessor must be as true as before."""

from opcua_onnx.engine.reconfiguring.reconfigurer import Outcome, Reconfigurer
from tests.simulation.feature import Feature, fault
from tests.simulation.features.chains import Follower
from tests.simulation.features.links import POLL
from tests.simulation.features.server import Swaps
from tests.simulation.model import Version, duration


class Reconfiguration(Feature):
    share = 0.1

    def configure(self):
        self.world.keeps_versions = True

    def start(self):
        world = self.world
        if getattr(world, "reconfigured_plant", None) is not world.plant:
            world.reconfigured_plant = world.plant
            world.reconfigurer = Reconfigurer(world.plant, world.swapper, world.links)
            world.plant.attach(self._follow)

    @fault
    def change_a_setting(self):
        self.model.settings["logger"] = {"maxBytes": self.random.randrange(10**6, 10**9)}
        self._reload(changed=self.model.name)

    @fault
    def change_the_version(self):
        """The window is kept, and must be scaled anew."""
        if self.model.feature(Swaps):  # which has its own account of the versions
            self.change_a_setting()
            return
        weight, scale = self.model.on_disk
        self.model.on_disk = Version(weight + self.random.randint(0, 1), scale + 1)
        self._reload(changed=self.model.name)

    @fault
    def change_the_link(self):
        for plc in self.world.document.get("plcs", {}).values():
            plc["poll"] = duration(POLL - 0.001 * (plc["poll"] == duration(POLL)))
        self._reload()

    def _reload(self, changed=None):
        world, results = self.world, []
        swaps = [feature for model in world.models.values() if (feature := model.feature(Swaps))]
        world.loop.advance(10, until=lambda: not any(each.coming for each in swaps))
        world.save(self.model)
        world.reconfigurer.reload(results.append)
        if not world.loop.advance(10, until=lambda: results) or not isinstance(results[0], Outcome):
            world.fail(f"the configuration was not applied: {results}")
        # A deployment may have edited the entry of another model too.
        elif changed and not {changed} <= set(results[0].changed) <= {changed, *(each.model.name for each in swaps)}:
            world.fail(f"{changed} was edited, and the report says: {results[0]}")

    def _follow(self, runner):
        world = self.world
        if (model := world.models[runner.name]).runner not in (None, runner) and world.is_up:
            world.note("%s is replaced", model.name)
            world.count("models replaced")
            model.runner = runner
            if not model.feature(Swaps):
                model.version = model.on_disk
            model.oracle.follow()
            for hook in model.hooks("replaced"):
                hook()
            for follower in filter(None, (other.feature(Follower) for other in world.models.values())):
                follower.source_replaced(model)
            # A follower is Inactive with its source.
            runner.tags["ErrorCode"].watch(lambda: runner.tags["ErrorCode"].value == 13 and model.oracle.forget())
        return lambda: None
