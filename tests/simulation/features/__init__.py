"""The features, in the order in which they draw a model's settings and change what the oracle expects."""

from tests.simulation.features.activity import Active
from tests.simulation.features.ages import DatapointAge, ResultAge
from tests.simulation.features.alarms import ModelAlarm, OutputAlarm
from tests.simulation.features.chains import Follower
from tests.simulation.features.corrections import Corrections
from tests.simulation.features.flat import MaxFlat
from tests.simulation.features.formulas import Formulas
from tests.simulation.features.gaps import MaxGap
from tests.simulation.features.handshakes import Handshake
from tests.simulation.features.inputs import Constant, Inputs, Senders
from tests.simulation.features.links import PlcReads, PlcWrites
from tests.simulation.features.parameters import Parameters
from tests.simulation.features.reconfiguration import Reconfiguration
from tests.simulation.features.server import Server, Swaps
from tests.simulation.features.state import State
from tests.simulation.features.timing import Collecting, ComputeDelay, Running

FEATURES = [
    Inputs,
    Constant,
    Formulas,
    Senders,
    Follower,
    Collecting,
    Running,
    ComputeDelay,
    Handshake,
    State,
    Parameters,
    Corrections,
    MaxGap,
    Active,
    PlcReads,
    PlcWrites,
    DatapointAge,
    MaxFlat,
    ResultAge,
    OutputAlarm,
    ModelAlarm,
    Server,
    Swaps,
    Reconfiguration,
]
