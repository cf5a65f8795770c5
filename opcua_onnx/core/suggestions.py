"""What to say about a misspelt name."""

import difflib
from collections.abc import Iterable


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A remedy for a name that is not among the choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(wrong.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]}?"
    names = list(by_lower.values())
    return f"Use one of: {', '.join(names[:24])}{', ...' if len(names) > 24 else ''}." if names else "Remove it."
