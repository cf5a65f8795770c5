"""Commands that write files: two at once, and on a full disk."""

import errno
import os
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from opcua_onnx.access.users import Role, User, Users
from opcua_onnx.cli import main
from tests.support import graphs
from tests.support.secured import add_users, party
from tests.support.servers import write_config


def test_changes_of_the_users_at_the_same_time_lose_none(tmp_path):
    names = [f"user{number}" for number in range(6)]
    together = threading.Barrier(len(names))

    def add(name):
        together.wait()
        with Users(tmp_path).editing() as users:
            users[name] = User(name, Role.OBSERVER, "hash")

    threads = [threading.Thread(target=add, args=(name,)) for name in names]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert sorted(Users(tmp_path).read()) == names


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("user add anna --role observer --password-stdin", "users"),
        ("user remove engineer", "users"),
        ("cert trust client.der", ".der"),
        ("init m.onnx -c new.yaml", "new.yaml"),
        ("export-nodeset nodes.xml", "nodes.xml"),
    ],
)
def test_a_full_disk_gives_a_message_and_changes_no_file(file, tmp_path, monkeypatch, command, named):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"}

    write_config(tmp_path, {"M": graphs.pair(str(file))}, {"security": {"modes": ["SignAndEncrypt"]}})
    add_users(tmp_path / "data")
    (tmp_path / "client.der").write_bytes(party("client").der)
    (tmp_path / "nodes.xml").write_text("an earlier export")
    before = files()
    monkeypatch.chdir(tmp_path)
    for owner, name in ((os, "fsync"), (Path, "write_text"), (Path, "write_bytes")):
        monkeypatch.setattr(owner, name, no_space)
    result = CliRunner().invoke(main, command.split(), input="secret\n")
    assert (result.exit_code, f"{named}: " in result.output, "No space left" in result.output) == (2, True, True)
    assert files() == before
