"""Binds the listening sockets early, so that a port in use is reported along with every other fault."""

import errno
import socket

from opcua_onnx.config.faults import FaultKind, Place, Report
from opcua_onnx.config.fields import Address


def listen(address: Address, place: Place, report: Report) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        for family, _, _, _, socket_address in dict.fromkeys(found):
            try:
                dual = address.host == "::" and socket.has_dualstack_ipv6()
                sockets.append(socket.create_server(socket_address, family=family, backlog=256, dualstack_ipv6=dual))
            except OSError as error:
                # `localhost` may name ::1 on a machine that has no IPv6.
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
        if not sockets:
            raise socket.gaierror
        return sockets
    except socket.gaierror:
        cause = f"{address.host} is not an address of this machine"
        report.fault(place, cause, "Use one that is, or 0.0.0.0 for all.", FaultKind.ENVIRONMENT)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            cause = f"port {address.port} on {address.host} is in use"
            report.fault(place, cause, "Stop the program that has it, or choose another port.", FaultKind.PORT_IN_USE)
        else:
            cause = f"cannot listen on port {address.port}: {error.strerror}"
            report.fault(place, cause, "Choose a free port above 1023.", FaultKind.ENVIRONMENT)
    for bound in sockets:
        bound.close()
    return []
