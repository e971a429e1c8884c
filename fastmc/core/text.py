"""Putting users' names into messages."""

from collections.abc import Iterable


def quoted(names: Iterable[object], most: int = 8) -> str:
    """A list for a message."""
    shown = [repr(name) for name in names]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} and {len(shown) - most:,} more"
    return ", ".join(shown)


def printable(text: str) -> str:
    """Control characters in a name must not drive a terminal or break a table's row."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
