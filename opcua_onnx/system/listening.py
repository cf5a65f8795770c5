"""Binds the listening sockets early, so that a port in use is reported along with every other fault."""

import errno
import socket

from opcua_onnx.config.faults import Report
from opcua_onnx.config.fields import Address


def listen(address: Address, line: int, report: Report) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        for family, _, _, _, place in dict.fromkeys(found):
            try:
                dual = address.host == "::" and socket.has_dualstack_ipv6()
                sockets.append(socket.create_server(place, family=family, backlog=256, dualstack_ipv6=dual))
            except OSError as error:
                # `localhost` may name ::1 on a machine that has no IPv6.
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
        if not sockets:
            raise socket.gaierror
        return sockets
    except socket.gaierror:
        report.fault(line, f"{address.host} is not an address of this machine", "Use one that is, or 0.0.0.0 for all.")
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            report.fault(
                line,
                f"port {address.port} on {address.host} is in use",
                "Stop the program that has it, or choose another port.",
            )
        else:
            report.fault(
                line, f"cannot listen on port {address.port}: {error.strerror}", "Choose a free port above 1023."
            )
    for bound in sockets:
        bound.close()
    return []
