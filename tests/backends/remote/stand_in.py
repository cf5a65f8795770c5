"""A small inference server that can misbehave. Its model `m` doubles its input."""

import contextlib
import copy
import http.server
import json
import socket
import threading

from tests.support.servers import free_port

METADATA = {
    "name": "m",
    "versions": ["1"],
    "platform": "doubler",
    "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}],
    "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, 2]}],
}


class StandIn:
    """`intercept(handler)` may answer a request in its place, and then gives something true."""

    def __init__(self):
        self.port, self.metadata, self.token, self.tls = free_port(), copy.deepcopy(METADATA), None, None
        self.intercept = lambda handler: False
        self.connections, self.requests, self.fed = [], [], []
        self._server = None

    def model(self, remote=(), **settings):
        url = f"http{'s' * bool(self.tls)}://127.0.0.1:{self.port}"
        outputs = [{"name": "X", "index": 0}, {"name": "Y", "index": 1}]
        remote = {"url": url, "model": "m", **dict(remote)}
        return {"remote": remote, "inputs": [{"dataPoints": ["A", "B"]}], "outputs": outputs, **settings}

    def start(self):
        self._server = server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        server.stand_in, server.handle_error = self, lambda *_: None
        if self.tls:
            server.socket = self.tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        self.hang_up()

    def hang_up(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.stand_in.connections.append(self.connection)

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def drop(self, last_words=b""):
        self.wfile.write(last_words)
        self.close_connection = True
        return True

    def stall(self):
        """Until the client gives up."""
        self.rfile.read(1)
        return self.drop()

    def do_GET(self):
        if not self._answered():
            own = {"/v2": {"name": "stand-in", "version": "1"}, "/v2/models/m/ready": b""}
            body = (own | {"/v2/models/m": self.server.stand_in.metadata}).get(self.path)
            self.reply({"error": "no such model"}, 404) if body is None else self.reply(body)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        (tensor,) = request["inputs"]
        self.server.stand_in.fed.append(tensor["data"])
        self.output = self.server.stand_in.metadata["outputs"][0] | {"shape": tensor["shape"]}
        self.output["data"] = [2 * value for value in tensor["data"]]
        if not self._answered():
            self.reply({"id": request["id"], "outputs": [self.output]})

    def _answered(self):
        stand_in, given = self.server.stand_in, self.headers["Authorization"]
        stand_in.requests.append(f"{self.command} {self.path}")
        if stand_in.token and given != f"Bearer {stand_in.token}":
            return self.reply({"error": f"{given} is wrong"}, 401)
        return stand_in.intercept(self)
