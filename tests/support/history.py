"""A history file that is written without a server, and HistoryRead as a client sends it."""

from datetime import UTC, datetime, timedelta

from asyncua import ua

from opcua_onnx.storage.history.database import Key
from opcua_onnx.storage.history.reading import reading
from opcua_onnx.storage.history.spans import Batch
from opcua_onnx.storage.history.store import Store
from tests.support.clients import node_id

SECOND = 10**9
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
X, ERROR_CODE = Key("M", "Outputs.X", "FLOAT"), Key("M", "ErrorCode", "UINT16")


class Tape:
    """One run of a server, whose times are seconds after `zero`."""

    def __init__(self, file, start=0, keep=30 * 86400, max_bytes=10**9, zero=1_800_000_000 * SECOND, model="M"):
        self.file, self.now, self.zero, self.model = file, start, zero, model
        self.store = Store(file, keep, max_bytes)

    def at(self, seconds):
        return self.zero + round(seconds * 1e6) * 1000

    def write(self, until, *samples, entries=(), continues=True):
        """Each sample is a time and a value, perhaps followed by a StatusCode and a Key."""

        def change(seconds, value, status=0, key=X):
            return key._replace(model=self.model), self.at(seconds), status, value

        changes, entries = [change(*sample) for sample in samples], [(self.model, entry) for entry in entries]
        self.store.write(Batch(self.at(self.now), self.at(until), frozenset([self.model]), changes, entries, continues))
        self.now = until
        while self.store.tidy():
            pass

    def reading(self):
        return reading(self.file, self.at(self.now), self.store.is_recording)

    def read(self):
        """Each sample's time and value. A bad one has None."""
        with self.reading() as reader:
            samples = reader.samples(X._replace(model=self.model), 0, 10**7)
        return [(round((time - self.zero) / SECOND, 3), value) for time, _, value in samples]


def moment(nanoseconds):
    return EPOCH + timedelta(microseconds=nanoseconds // 1000)


async def history_read(visitor, path, start=None, end=None, count=0, bounds=False, point=None, **parameters):
    """The result for one node."""
    details = ua.ReadRawModifiedDetails(False, start or ua.get_win_epoch(), end or ua.get_win_epoch(), count, bounds)
    node = ua.HistoryReadValueId(node_id(path), ContinuationPoint=point)
    usual = {"TimestampsToReturn": ua.TimestampsToReturn.Both, "ReleaseContinuationPoints": False}
    parameters = {"HistoryReadDetails": details, **usual, **parameters}
    (result,) = await visitor.client.uaclient.history_read(ua.HistoryReadParameters(NodesToRead=[node], **parameters))
    return result


async def stored(visitor, path):
    """All values of a node, oldest first. A bad one is given as the name of its status."""
    result = await history_read(visitor, path, EPOCH, count=10_000)
    result.StatusCode.check()
    return [
        each.StatusCode.name if each.Value.Value is None else each.Value.Value for each in result.HistoryData.DataValues
    ]
