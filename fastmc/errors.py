"""The errors that fastmc raises on purpose. The command line prints them without a traceback."""

from collections.abc import Iterable


class FastmcError(Exception):
    """Something that the user can put right; the message names the cause."""


class InputError(FastmcError, ValueError):
    """A mistake in a study, a table, a formula or an option."""


class RunError(FastmcError, RuntimeError):
    """A run cannot start or go on. Finished work is kept."""


def unknown(what: str, given: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among the valid ones."""
    return InputError(f"unknown {what} {given!r}; choose from: {', '.join(map(str, choices)) or '(none)'}")
