"""Text from outside, made fit for a tag, a table, a file or a log line."""


def printable(text: str, length: int | None = None, *, instead: str = " ") -> str:
    """The first `length` characters, with `instead` in place of each line break, control character and the like."""
    return "".join(character if character.isprintable() else instead for character in text[:length])


def escaped(text: str) -> str:
    """The text on one line, with each unprintable character written as its escape, so that nothing is lost."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
