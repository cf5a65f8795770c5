"""A staged candidate on the page, in /metrics and in `status`."""

import asyncio
import json

from click.testing import CliRunner

from opcua_onnx.cli import main
from tests.support import graphs
from tests.support.deploying import stage


async def test_a_candidate_is_shown_while_it_is_staged(site, tmp_path, doubler, no_children, monkeypatch):
    monkeypatch.setattr("opcua_onnx.cli.peers.start_logging", lambda: None)
    served = await site({"M": doubler(deploy=True)})

    async def status(*flags):
        return (await asyncio.to_thread(CliRunner().invoke, main, ["status", served.url, *flags])).output

    await stage(served, graphs.times(tmp_path / "new.onnx", 3))
    await served.cycle("M", A=4.0, B=1.0)
    await served.wait_for("M.Candidate.RunCount", 1)
    assert 'opcua_onnx_candidate_difference{model="M",output="X"} 4.0' in await (await served.get("metrics")).text()
    assert "X 4, Y 1" in await status()
    assert json.loads(await status("--json"))["models"][0]["candidate"]["differences"] == {"X": 4, "Y": 1}
    (group,) = (await served.report("M"))["cards"][0]["groups"]
    rows = {row["name"]: row["exact"] for row in group["rows"]}
    assert (group["title"], rows["X"], rows["X, mean difference"]) == ("Candidate", "12.0", "4.0")

    await served.call("M.Candidate.Discard")
    assert "\nopcua_onnx_candidate" not in await (await served.get("metrics")).text()
    assert json.loads(await status("--json"))["models"][0]["candidate"] is None
    assert (await served.report("M"))["cards"][0]["groups"] == []
