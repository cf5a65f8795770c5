"""What a PLC's program could see if it looked between any two writes."""

import asyncio
import random

from opcua_onnx.core.run import Request
from tests.support.plcs import link
from tests.support.waiting import until

INPUTS = ["M.Inputs.A", "M.Inputs.B"]
RESULTS = ["M.Outputs.X", "M.Outputs.Y", "M.Quality", "M.ErrorCode", "M.RunCount"]
HANDSHAKE = [*INPUTS, "M.Commands.Request"], [*RESULTS, "M.Commands.Ack"]


async def handshake(plc, number):
    plc.set("Request", number)
    await until(lambda: plc.get("Ack") == [number])


async def connected(serve, plc, model, read, write, **settings):
    served = await serve({"M": model}, plcs={"P": link(plc, read, write, **settings)})
    await served.wait_for("Plcs.P.Connected", True)
    return served


async def test_an_ack_is_cleared_before_the_outputs_of_another_run_arrive(serve, plc, doubler):
    served = await connected(serve, plc, doubler(), *HANDSHAKE)
    await handshake(plc, 7)
    plc.writes.clear()
    plc.set("A", 9.0)
    for method in ("Collect", "Run"):
        await served.call(f"M.{method}")
    await until(lambda: plc.get("RunCount") == [2])
    assert plc.writes[:2] == [{"Ack": 0}, {"X": 18.0, "Y": 8}]


async def test_a_request_is_not_acknowledged_with_the_inputs_of_the_next(serve, plc, doubler):
    served = await connected(serve, plc, doubler(), *HANDSHAKE)
    request = served.app.plant.runners["M"].model.handshake.request

    def give_up():  # between the Read that finds the request and the one for its inputs
        if request.value == 7:
            plc.set("A", 9.0)
            plc.set("Request", 8)

    request.watchers[give_up] = None
    plc.set("Request", 7)
    await until(lambda: plc.get("Ack") == [8])
    assert plc.get("X", "Quality") == [18.0, 192]
    assert 7 not in [write.get("Ack") for write in plc.writes]


async def test_a_request_taken_back_during_the_writes_is_not_acknowledged(serve, plc, doubler):
    served = await connected(serve, plc, doubler(), INPUTS, HANDSHAKE[1])
    plc.on_write = lambda name, value: name == "X" and served.app.plant.runners["M"].control.command("Request", 0)
    await served.write({"M.Commands.Request": 7})
    await until(lambda: plc.get("RunCount") == [1])
    assert 7 not in [write.get("Ack") for write in plc.writes]


async def test_a_result_withdrawn_during_the_writes_gets_no_good_quality(serve, plc, doubler):
    served = await connected(serve, plc, doubler(), *HANDSHAKE)
    plc.on_write = lambda name, value: name == "X" and served.app.plant.runners["M"].control.reset()
    plc.set("Request", 7)
    await until(lambda: plc.get("RunCount", "Quality", "Ack") == [1, 0, 0])
    assert {write.get("Quality", 0) for write in plc.writes} == {0}


async def test_a_request_tag_that_goes_missing_takes_its_ack_along(serve, plc, doubler):
    await connected(serve, plc, doubler(), *HANDSHAKE)
    await handshake(plc, 7)
    plc.remove("Request")
    await until(lambda: plc.get("Ack") == [0])
    plc.add("Request", "UInt32", 8)
    await until(lambda: plc.get("Ack") == [8])
    assert plc.get("Quality", "ErrorCode", "RunCount") == [0, 10, 1]


async def test_writes_end_when_the_heartbeat_runs_out_among_them(serve, plc, doubler):
    async with plc.beating("300ms") as heartbeat:
        served = await connected(serve, plc, doubler(), INPUTS, RESULTS, heartbeat=heartbeat)
        publisher = served.app.plant.runners["M"].publisher
        publisher.on_publish.subscribe(lambda _: publisher.quality.value and plc.freeze())

        async def has_run():
            await served.call("M.Collect")
            return (await served.call("M.Run"))[0] == "Good"

        await until(has_run)
        await served.wait_for("M.ErrorCode", 4)
        plc.thaw()
        await until(lambda: plc.get("RunCount") == [1])
    assert {write.get("Quality", 0) for write in plc.writes} == {0}


async def test_one_change_of_the_heartbeat_does_not_revive_a_stopped_plc(serve, plc, doubler):
    plc.add("Beat", "UInt32", 500)
    heartbeat = {"node": plc.address("Beat"), "maxAge": "1m"}
    served = await serve({"M": doubler()}, plcs={"P": link(plc, INPUTS, heartbeat=heartbeat)})
    reads = []
    plc.variable("Beat").refresh = lambda: reads.append(plc.get("Beat")[0])
    for beat in (500, 0):
        plc.set("Beat", beat)
        await until(lambda beat=beat: reads.count(beat) >= 3)
    assert await served.values("Plcs.P.Connected", "M.ErrorCode") == [False, 4]
    plc.set("Beat", 1)
    await served.wait_for("Plcs.P.Connected", True)


async def test_quality_rises_only_behind_the_outputs_in_a_plc_that_cleared_its_memory(serve, plc, other, doubler):
    other.add("RunCount", "UInt32")
    await other.start()
    served = await serve({"M": doubler()}, plcs={"P": link(plc, write=RESULTS), "Q": link(other, write=RESULTS[-1:])})
    await until(lambda: all(each.connected.value for each in served.app.links))
    other.refusing.add("RunCount")
    await served.cycle("M", A=1.0, B=1.0)
    await until(lambda: plc.get("X", "ErrorCode", "RunCount") == [2.0, 11, 1])
    plc.set("X", 0.0)
    other.refusing.clear()
    await until(lambda: plc.get("Quality") == [192])
    assert plc.get("X") == [2.0]


async def test_a_quality_that_is_refused_only_when_good_does_not_flood_the_plc(serve, plc, doubler, monkeypatch):
    monkeypatch.setattr("opcua_onnx.ua.links.link.RECONCILE_SECONDS", 3600)
    served = await connected(serve, plc, doubler(), [], RESULTS)
    await until(lambda: plc.get("ErrorCode") == [1])
    refusals = []

    def refuse_good(name, value):
        if name == "X":
            plc.refusing.add("Quality")
        elif value is None:  # the next one is 0
            refusals.append(name)
            plc.refusing.clear()

    plc.on_write = refuse_good
    await served.cycle("M", A=1.0, B=1.0)
    await until(lambda: plc.get("RunCount") == [1])
    assert plc.get("Quality", "ErrorCode") == [0, 11]
    assert refusals == ["Quality"]


class Program:
    """Asks for runs whose result is known from the number, does all that a PLC can do wrong, and checks each write."""

    def __init__(self, plc, served, seed):
        self.plc, self.random, self.number = plc, random.Random(seed), 0
        self.runner, connected = served.app.plant.runners["M"], served.app.links[0].connected
        self.arrived = set()  # the outputs whose last write was taken
        self.current = set()  # the values of X that were published since the link last came up
        self.breaches, self.answered = [], set()
        connected.watchers[lambda: connected.value and self.current.clear()] = None
        self.runner.publisher.on_publish.subscribe(lambda _: self.current.add(self.runner.publisher.outputs[0].value))
        plc.on_write = self.check

    def check(self, name, value):
        x, y, quality, request, ack = self.plc.get("X", "Y", "Quality", "Request", "Ack")
        if name in "XY":
            (self.arrived.discard if value is None else self.arrived.add)(name)
        if name == "X" and value is not None and value not in self.current:
            self.breaches.append(f"{value} came late")
        if name in ("Quality", "RunCount", "Ack") and value and quality and (len(self.arrived) < 2 or x != -y):
            self.breaches.append(
                f"{name} {value} and Quality {quality} beside {x} and {y}, of which {self.arrived} arrived"
            )
        if quality and ack and (name == "Ack" or ack == request) and value is not None:
            self.answered.add(ack)
            if [x, y] != [2 * ack, -2 * ack]:
                self.breaches.append(f"Ack {ack} beside {x} and {y}, after {name}")

    def ask(self):
        self.number += 1
        for name, value in (("A", float(self.number)), ("B", -self.number), ("Request", self.number)):
            self.plc.set(name, value)

    def run_from_elsewhere(self):
        if self.plc.get("Ack") == self.plc.get("Request"):
            self.plc.set("A", 9000.0)
            self.plc.set("B", -9000)
        self.runner.control.collect(then=lambda _: self.runner.model.run(Request()))

    def restart(self):
        self.plc.hang_up()
        self.arrived.clear()
        for name in ("X", "Y", "Quality", "Request", "Ack"):
            self.plc.set(name, 0)

    def heal(self):
        self.plc.refusing.clear()
        self.plc.running = True
        self.plc.thaw()

    async def play(self, turns):
        plc, chance = self.plc, self.random
        moves = {
            self.ask: 40,
            self.heal: 40,
            self.run_from_elsewhere: 20,
            lambda: plc.refusing.add(chance.choice(["X", "Y", "Quality", "ErrorCode", "RunCount", "Ack"])): 15,
            lambda: plc.set("Request", 0): 4,
            self.runner.control.reset: 3,
            plc.freeze: 5,
            self.stop: 2,
            self.restart: 1,
            plc.hang_up: 1,
        }
        for move in chance.choices(list(moves), list(moves.values()), k=turns):
            await asyncio.sleep(move() or chance.choice([0, 0.001, 0.002, 0.008]))

    def stop(self):
        self.plc.running = False
        return 0.07


async def test_no_order_of_faults_shows_the_plc_a_wrong_result(serve, plc, doubler, monkeypatch):
    monkeypatch.setattr("opcua_onnx.ua.links.link.FIRST_RETRY", 0.001)
    async with plc.beating("60ms") as heartbeat:
        served = await connected(serve, plc, doubler(), *HANDSHAKE, heartbeat=heartbeat, poll="2ms")
        program = Program(plc, served, seed=1)

        async def recovers():
            program.ask()
            await until(lambda: plc.get("Ack") == [program.number])
            return program.number in program.answered

        for _ in range(10):
            await program.play(50)
            program.heal()
            await until(recovers, 60)
    assert program.breaches == []
