"""What a power cut does to a file."""

DAMAGES = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 4],
    "zeros": lambda data: bytes(len(data)),
}
