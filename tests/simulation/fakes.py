"""What stands in for ONNX Runtime, threads and child processes. All else is the server's own code."""

import asyncio
import contextlib
import functools
import os
import shutil
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from unittest import mock

import numpy as np
import onnx
import yaml

from opcua_onnx.backends import providers
from opcua_onnx.backends.backend import Attempt, ModelInfo, TensorInfo, limited
from opcua_onnx.backends.isolated import IsolatedBackend
from opcua_onnx.backends.local import LocalBackend
from opcua_onnx.backends.model_file import read_in_child, read_model_file
from opcua_onnx.config.differences import read_differences
from opcua_onnx.config.faults import FaultError
from opcua_onnx.core.collect.feeding import tensors_of
from opcua_onnx.core.quality import ErrorCode, RefusedError, Status
from opcua_onnx.core.tensors.operand import DataType
from opcua_onnx.engine import swapping
from opcua_onnx.engine.deploying.receiving import delete_folder
from opcua_onnx.engine.reconfiguring.reconfigurer import read_apart
from opcua_onnx.engine.worker import InferenceWorker
from opcua_onnx.loading.probe import probe
from opcua_onnx.system.child import Child
from opcua_onnx.system.grouping import with_group
from opcua_onnx.system.off_loop import off_loop
from opcua_onnx.ua.links import link
from tests.simulation import connection

MODULUS = 1_000_003  # keeps every result a whole number that a Double holds exactly


def checksum(numbers):
    """Changes with each number, and with their order."""
    return sum(place * number for place, number in enumerate(numbers, 1)) % MODULUS


def checksum_of(feeds):
    return checksum(number for name in sorted(feeds) if name != "state" for number in feeds[name].ravel().tolist())


def network(weight, total, state=(0, 0)):
    """What every simulated model computes. Its state is the checksums of the two runs before."""
    return (weight * total + 31 * state[0] + 37 * state[1]) % MODULUS


@functools.cache
def model_file(weight):
    """An ONNX file that holds nothing but its weight, as the producer's name."""
    graph = onnx.GraphProto(output=[onnx.ValueInfoProto(name="y")])
    return onnx.ModelProto(producer_name=str(weight), graph=graph, opset_import=[{"version": 17}]).SerializeToString()


class Backend:
    steady = True

    def __init__(self, file, settings, shown_as):
        self._weight = int(file.producer)
        inputs = {block.name: TensorInfo(block.name, DataType.DOUBLE, None) for block in settings.inputs}
        outputs = {"y": TensorInfo("y", DataType.DOUBLE, (1,)), "next": TensorInfo("next", DataType.DOUBLE, (2,))}
        self.info = ModelInfo(shown_as, file.digest, "CPUExecutionProvider", inputs, outputs)

    def run(self, feeds, fetched, attempt=None):
        total, state = checksum_of(feeds), feeds["state"].tolist() if "state" in feeds else (0, 0)
        results = {"y": [network(self._weight, total, state)], "next": [total, state[0]]}
        return {name: np.array(results[name], float) for name in fetched}

    def close(self):
        pass


class Worker:
    """Takes as long over an inference as the simulation says."""

    def __init__(self, name, timeout):
        self._name, self._timeout, self._loop = name, timeout, asyncio.get_running_loop()
        self.jobs = []

    def submit(self, backend, feeds, fetched, done):
        seconds, fails = self._loop.next_inference(self._name.removesuffix(".Candidate"))
        try:
            feeds = tensors_of(feeds)
            outcome = Status(ErrorCode.RUN_FAILED, "the model failed") if fails else backend.run(feeds, fetched)
        except RefusedError as refusal:
            outcome = refusal.status
        if seconds > self._timeout:
            seconds, outcome = self._timeout, Status(ErrorCode.TIMEOUT, "the inference took too long")
        if seconds:
            self.jobs.append((self._loop.call_later(seconds, self._end, outcome), done))
        else:
            with_group(lambda: (outcome, 0), (), done, ())

    def _end(self, outcome):
        self.jobs.pop()[1](outcome, 0)

    def abandon(self, status):
        while self.jobs:
            self.jobs[-1][0].cancel()
            self._end(status)

    def expect(self, seconds):
        pass

    def close(self):
        pass

    def join(self, deadline):
        return True


async def _off_loop(work):
    await asyncio.sleep(0.02)
    return work()


async def _probe(*arguments):
    await asyncio.sleep(0.1)


async def _read_apart(path, known):
    if isinstance(found := await _off_loop(lambda: read_differences(path, known)), list):
        raise FaultError(*found)
    return found


class NoChild:
    def __init__(self, *_):
        pass

    def call(self, function, *arguments):
        return function(*arguments)

    def within(self, seconds):
        return contextlib.nullcontext()

    def close(self):
        pass


class Pool(Executor):
    def __init__(self, *_):
        pass

    def submit(self, work, *arguments):
        future = Future()
        future.set_result(work(*arguments))
        return future


@contextlib.contextmanager
def installed():
    """Put the fakes wherever the server has imported the real things."""
    fakes = {
        id(LocalBackend): Backend,
        id(IsolatedBackend): Backend,
        id(Child): NoChild,
        id(read_in_child): read_model_file,
        id(delete_folder): functools.partial(shutil.rmtree, ignore_errors=True),
        id(InferenceWorker): Worker,
        id(off_loop): _off_loop,
        id(probe): _probe,
        id(read_apart): _read_apart,
        id(ThreadPoolExecutor): Pool,
        id(limited): lambda seconds: contextlib.nullcontext(Attempt()),
    }
    with contextlib.ExitStack() as stack:

        def patch(owner, name, fake):
            stack.enter_context(mock.patch.object(owner, name, fake))

        for module in [module for name, module in sys.modules.items() if name.startswith("opcua_onnx.")]:
            for name, value in list(vars(module).items()):
                if id(value) in fakes:
                    patch(module, name, fakes[id(value)])
        patch(link, "connect", connection.connect)
        patch(swapping, "threading", mock.Mock())
        # These only save time.
        patch(providers, "check_install", lambda: None)
        patch(os, "fsync", lambda descriptor: None)
        patch(yaml, "BaseLoader", getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        yield
