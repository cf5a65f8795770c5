"""A simulated centrifugal pump, for the demo and for training its models. No figure here is from a real machine."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

SENSORS = ("Speed", "Flow", "SuctionPressure", "DischargePressure", "Power", "Vibration")
VIBRATION_SAMPLES, VIBRATION_HZ = 256, 5000
CYCLE_SECONDS = 45


@dataclass(frozen=True, slots=True)
class State:
    """The true condition of the pump at one moment, which the sensors measure with noise."""

    speed: float  # as a fraction of 2,900 rpm
    valve: float  # the flow, as a fraction of the best flow at that speed
    bearing_damage: float = 0  # 0 to 1
    cavitation: float = 0
    flow_meter_failed: bool = False

    @property
    def efficiency(self) -> float:
        return 0.78 * (1 - (self.valve - 1) ** 2) * (1 - 0.15 * self.cavitation) * (1 - 0.04 * self.bearing_damage)

    @property
    def condition(self) -> str:
        faults = {
            "a damaged bearing": self.bearing_damage,
            "cavitation": self.cavitation,
            "a failed flow meter": self.flow_meter_failed,
        }
        return next((name for name, present in faults.items() if present), "no fault")


def state_at(seconds: float) -> State:
    """The duty wanders, and three faults come and go in turn."""
    moment = seconds % CYCLE_SECONDS

    def ramp(start: float, end: float) -> float:
        return max(0, min(1, (moment - start) / 2, (end - moment) / 2))

    speed, valve = 0.9 + 0.06 * math.sin(seconds / 7), 0.9 + 0.2 * math.sin(seconds / 4)
    return State(speed, valve, ramp(8, 17), ramp(30, 40), 20 <= moment < 26)


def measure(state: State, random: np.random.Generator) -> dict[str, Any]:
    """One noisy reading of each sensor, in rpm, m3/h, bar, bar, kW and m/s2."""
    flow = 50 * state.speed * state.valve
    head = state.speed**2 * (5 - state.valve**2) * (1 - 0.1 * state.cavitation)
    suction = 1.2 - 0.5 * state.cavitation + random.normal(0, 0.005 + 0.05 * state.cavitation)
    time = np.arange(VIBRATION_SAMPLES) / VIBRATION_HZ + random.random()
    shaft = 2900 / 60 * state.speed
    # Each ball that passes a pit in the race rings the housing.
    since_impact = time % (1 / (3.6 * shaft))
    ringing = 4 * state.bearing_damage * np.exp(-900 * since_impact) * np.sin(2 * np.pi * 1600 * since_impact)
    vibration = (
        np.sin(2 * np.pi * shaft * time) + ringing + random.normal(0, 0.2 + 0.4 * state.cavitation, VIBRATION_SAMPLES)
    )
    readings = {
        "Speed": 2900 * state.speed + random.normal(0, 2),
        "Flow": flow + random.normal(0, 0.1),
        "SuctionPressure": suction,
        "DischargePressure": suction + head + random.normal(0, 0.01 + 0.06 * state.cavitation),
        "Power": flow * head / 36 / state.efficiency + random.normal(0, 0.01),
    }
    return {name: float(np.float32(value)) for name, value in readings.items()} | {
        "Vibration": vibration.astype(np.float32)
    }
