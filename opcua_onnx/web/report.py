"""What the page asks for each second, as JSON."""

import asyncio
import json
import socket
from collections.abc import Iterable

from opcua_onnx import __version__
from opcua_onnx.core.advice import ADVICE
from opcua_onnx.core.quality import ErrorCode
from opcua_onnx.web.activity import RecentActivity
from opcua_onnx.web.card import card, summary
from opcua_onnx.web.values import Json, cut
from opcua_onnx.web.views import ServerView

MAX_CARDS = 12  # models in full, in one answer
MAX_EVENTS = 40


async def report(history: RecentActivity, server: ServerView, wanted: Iterable[str], with_users: bool) -> str:
    """A line on every model, and the `wanted` ones in full."""
    cards = []
    for name in [name for name in dict.fromkeys(wanted) if name in history.models][:MAX_CARDS]:
        if model := history.models.get(name):  # it may have been removed meanwhile
            cards.append(dump(card(model)))
        await asyncio.sleep(0)  # the models' timers come first
    now = history.clock.monotonic()
    overview = {
        "host": socket.gethostname(),
        "endpoint": server.endpoint,
        "version": __version__,
        "uptime": round(now - history.started),
        "time": history.clock.wall() // 10**6,
        "linkRemedy": ADVICE[ErrorCode.NO_CONNECTION].remedy,
        "models": [summary(model, now) for model in history.models.values()],
        "links": [
            {
                "name": each.link.name,
                "endpoint": each.link.endpoint,
                "grade": each.state[0],
                "state": each.state[1],
                "error": cut(each.link.error.value),
                "for": round(now - each.changed),
                "reconnects": each.reconnects.read(),
            }
            for each in history.links
        ],
        "clients": [
            client._asdict() | {"since": client.since // 10**6, "user": client.user if with_users else ""}
            for client in server.clients()
        ],
        "certificates": [
            {"cause": cause, "remedy": remedy} for _, cause, remedy in (server.trust.expiries() if server.trust else ())
        ],
        "events": [
            {
                "time": entry.time // 10**6,
                "first": entry.first // 10**6,
                "subject": entry.subject,
                "grade": entry.grade,
                "title": entry.title,
                "detail": cut(entry.detail),
                "count": entry.count,
            }
            for entry in history.events(MAX_EVENTS)
        ],
    }
    return f'{dump(overview)[:-1]},"cards":[{",".join(cards)}]}}'


def dump(value: Json) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))
