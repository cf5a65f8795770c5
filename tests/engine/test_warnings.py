"""The Warning tag, wherever a user looks for it."""

import asyncio
import json

from asyncua import ua
from click.testing import CliRunner

from opcua_onnx.cli import main


async def test_warnings_are_joined_and_some_make_results_uncertain(serve, doubler, caplog):
    served = await serve({"M": doubler()})
    warnings, arguments = served.app.plant.runners["M"].warnings, [ua.Variant(1.0, ua.VariantType.Float)] * 2
    warnings.set("disk", "the disk\nis full")
    assert await served.cycle("M", A=1.0, B=1.0) == ("Good", [1, 192])
    status = await asyncio.to_thread(CliRunner().invoke, main, ["status", served.url, "--json"])
    assert (status.exit_code, json.loads(status.stdout)["models"][0]["warning"]) == (0, "the disk is full")
    assert "M: the disk is full" in caplog.text

    warnings.set("bias", "the bias is lost", uncertain=True)
    assert await served.call("M.Run") == ("Good", [2, 64])
    assert await served.call("M.Predict", *arguments) == ("Good", [2, 2, 64])
    assert await served.values("M.Warning", "M.Error") == ["the disk is full; the bias is lost", "the bias is lost"]

    warnings.set("bias", "")
    warnings.set("disk", "")
    assert (await served.call("M.Run"), await served.value("M.Warning")) == (("Good", [3, 192]), "")
