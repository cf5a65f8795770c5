"""How large a configuration may be. Sizes are counted before anything is built, so that a refusal is quick."""

from pathlib import Path

from opcua_onnx.config.faults import UnusableError

MAX_FILE_BYTES = 20_000_000  # of the YAML file, and of each `forEach` file
MAX_DEPTH = 50
MAX_ANCHORS = 100_000
MAX_ENTRIES = 10_000  # under `models`, and under `plcs`
MAX_COLUMNS = 1_000  # that one entry uses
MAX_TYPED_VALUES = 1_000_000  # keys and values in the file; a list or a mapping counts as two
MAX_VALUES = 1_500_000  # the same, with aliases and `forEach` written out
MAX_CHARACTERS = 50_000_000  # in all of those

USE_FOR_EACH = "Check that it is the right file. With `forEach`, similar models need only one entry."
SPLIT = "Check for aliases or lists that multiply, or spread the models over several servers."


class TooLargeError(UnusableError):
    """The configuration is past a limit, and is read no further."""


class Budget:
    """What a configuration has used of its limits so far."""

    def __init__(self) -> None:
        self.values = self.characters = 0

    def spend(self, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES:
            raise TooLargeError(f"written out, the configuration has more than {MAX_VALUES:,} keys and values", SPLIT)
        if self.characters > MAX_CHARACTERS:
            raise TooLargeError(f"written out, the configuration has more than {MAX_CHARACTERS:,} characters", SPLIT)


def read_limited(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise TooLargeError(f"{path.name} is larger than {MAX_FILE_BYTES // 10**6} MB", USE_FOR_EACH)
    return data
