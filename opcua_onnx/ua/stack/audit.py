"""One log line for each login, refusal and engineer's action: who, from where, and what."""

import logging

from asyncua.ua.status_codes import get_name_and_doc

log = logging.getLogger("opcua_onnx.audit")


def quoted(text: object) -> str:
    """Text from a client, cut short and escaped, so that it can neither forge a line nor pass for ours."""
    return repr(str(text)[:120])


def status_name(status: int) -> str:
    return str(get_name_and_doc(status)[0])


def refused(who: object, what: str, status: int, reason: str = "") -> None:
    log.warning("refused %s by %s: %s%s", what, who, status_name(status), f" ({reason})" if reason else "")
