"""Reading absurd files in a process of its own, so that a memory cap does not hit the tests."""

import json
import subprocess
import sys


def causes_in(folder, script):
    """What the script prints as JSON about the folder's files. They are large, so they are deleted."""
    result = subprocess.run([sys.executable, "-c", script, folder], capture_output=True, text=True, check=False)
    for path in folder.iterdir():
        path.unlink()
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)
