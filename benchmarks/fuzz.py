"""Fuzzes the decoding and serving of requests, in this process and without sockets. Needs `pip install atheris`.

    python -m benchmarks.fuzz -max_total_time=60

Arguments go to libFuzzer. A finding is an exception in the server's log, a request that takes over ten seconds, or a
response that is BadInternalError or that asyncua cannot decode. The input is then saved as crash-* or timeout-*.
"""

import asyncio
import logging
import sys
import tempfile
from pathlib import Path

import atheris
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua import ua_binary

for decoder in (ua_binary.nodeid_from_binary, ua_binary.variant_from_binary, ua_binary.extensionobject_from_binary):
    atheris.instrument_func(decoder)  # all of asyncua would take minutes

with atheris.instrument_imports(include=["opcua_onnx"]):
    from opcua_onnx.app import assemble
    from opcua_onnx.config.loader import load_config
    from opcua_onnx.loading.models import load_models
    from opcua_onnx.ua.stack.transport.channel import Channel
    from tests.support import graphs
    from tests.support.sample_requests import sample_requests
    from tests.support.servers import write_config
    from tests.support.wire import request

# An input is a whole request. These stand for the random token and subscription id of the moment.
TOKEN, SUBSCRIPTION = ua.NodeId(b"TOKEN"), b"SUBS"
RUNS_PER_SESSION = 200


class Findings(logging.Handler):
    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])


class Socketless(Channel):
    """A channel that decodes each response in place of sending it."""

    peer = address = "the fuzzer"

    def send(self, request_id, body):
        name = ua.ObjectIdNames[ua_binary.nodeid_from_binary(Buffer(body)).Identifier].partition("_")[0]
        self.response = ua_binary.struct_from_binary(getattr(ua, name), rest := Buffer(body))
        assert not len(rest) and self.response.ResponseHeader.ServiceResult.name != "BadInternalError"


def encode(message):
    message.RequestHeader.AuthenticationToken = TOKEN
    return ua_binary.struct_to_binary(message)


class Target:
    def __init__(self, folder):
        wave = {"type": "array", "size": 4, "dataPoints": ["Wave"]}
        models = {
            "M": graphs.pair(graphs.times(folder / "m.onnx")),
            "W": {"file": graphs.times(folder / "w.onnx", shape=4), "inputs": [wave], "outputs": [{"name": "Twice"}]},
        }
        self.config = load_config(write_config(folder, models)[0])
        self.samples = {name: encode(m) for name, m in sample_requests(int.from_bytes(SUBSCRIPTION, "little")).items()}
        self.samples["CreateSession"] = encode(request("CreateSession"))
        identity = ua.AnonymousIdentityToken("anonymous")
        self.samples["ActivateSession"] = encode(request("ActivateSession", UserIdentityToken=identity))
        self.findings, self.runs, self.token, self.subscription = Findings(), 0, b"", SUBSCRIPTION

    async def start(self):
        logging.basicConfig(handlers=[self.findings], level=logging.ERROR)
        app = assemble(self.config, load_models(self.config), None)
        app.plant.start()
        self.server = app.server

    async def send(self, data):
        data = data.replace(ua_binary.nodeid_to_binary(TOKEN), self.token, 1).replace(SUBSCRIPTION, self.subscription)
        self.server.dispatch(self.channel, 1, data)
        await asyncio.sleep(0)

    async def begin_session(self):
        for session in list(self.server.sessions.values()):
            session.close()
        for subscription in list(self.server.subscriptions.values()):
            subscription.delete()
        self.channel, self.token = Socketless(self.server), b"\0\0"
        await self.send(self.samples["CreateSession"])
        self.token = ua_binary.nodeid_to_binary(self.channel.response.Parameters.AuthenticationToken)
        await self.send(self.samples["ActivateSession"])
        await self.send(self.samples["CreateSubscription"])
        self.subscription = self.channel.response.Parameters.SubscriptionId.to_bytes(4, "little")
        await self.send(self.samples["CreateMonitoredItems"])
        assert self.server.item_count == 2

    async def run(self, data):
        if self.runs % RUNS_PER_SESSION == 0 or self.token not in self.server.sessions:
            await self.begin_session()
        self.runs += 1
        await self.send(data)
        if self.findings.errors:
            raise self.findings.errors[0]


def main():
    with tempfile.TemporaryDirectory() as name, asyncio.Runner() as runner:
        target, corpus = Target(Path(name)), Path(name, "corpus")
        corpus.mkdir()
        for service, body in target.samples.items():
            (corpus / service).write_bytes(body)
        runner.run(target.start())
        loop = runner.get_loop()
        arguments = [sys.argv[0], "-timeout=10", "-max_len=1024", *sys.argv[1:], str(corpus)]
        atheris.Setup(arguments, lambda data: loop.run_until_complete(target.run(data)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
