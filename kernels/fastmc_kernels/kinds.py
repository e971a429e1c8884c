"""What a column holds. Imputers and families declare the kinds that they accept."""

from enum import IntFlag


class Kind(IntFlag):
    """The kinds of column, which combine with `|`.

    Examples:
        >>> from fastmc import Kind
        >>> Kind.COUNT in Kind.NUMBERS | Kind.BINARY
        True
    """

    CONTINUOUS = 1
    COUNT = 2
    BINARY = 4
    NOMINAL = 8
    ORDINAL = 16

    NUMBERS = CONTINUOUS | COUNT
    CATEGORIES = BINARY | NOMINAL | ORDINAL
    ANY = NUMBERS | CATEGORIES
