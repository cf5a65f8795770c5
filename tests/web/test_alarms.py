"""Alarms in `status` and /metrics."""

import json

from tests.support.alarms import worn
from tests.web.test_status_command import status  # noqa: F401


async def test_status_and_metrics_show_an_alarm_beside_a_good_model(site, status, tmp_path):  # noqa: F811
    served = await site({"M": worn(tmp_path, alarm={})})
    await served.cycle("M", A=11)
    await served.call("M.Alarm.Disable")

    done = await status(served.url)
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert (done.exit_code, rows[-1]) == (0, "Active alarms: 1.")
    assert {"M Worn active, unacknowledged 700 Check the bearing", "M Alarm disabled 500 M: no usable result"} < {*rows}
    (model,) = json.loads((await status(served.url, "--json")).stdout)["models"]
    states = [(each["name"], each["active"], each["unacknowledged"], each["enabled"]) for each in model["alarms"]]
    assert states == [("Alarm", False, False, False), ("Worn", True, True, True)]

    await served.write({"M.Commands.Acknowledge": 1})
    assert {
        'opcua_onnx_alarm_active{model="M",output="Worn"} 1.0',
        'opcua_onnx_alarm_unacknowledged{model="M",output="Worn"} 0.0',
        'opcua_onnx_alarm_enabled{model="M",output=""} 0.0',
    } < set((await (await served.get("metrics")).text()).splitlines())
