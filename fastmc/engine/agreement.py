"""Whether two computations of the same thing agree, up to rounding."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fastmc_kernels.compiler.jit import Flags, Floats

# Iterative fits on two processors stop this far apart, in standard errors. No summary can show it.
_ROUNDING = 1e-6
_LAST_DIGITS = 1e-10  # of an estimate, for fits so exact that their standard error is itself rounding
_ON_THE_ESTIMATES_SCALE = ("estimate", "se", "lower", "upper", "truth")

Signature = list[float]


def _within(first: Floats, second: Floats, allowed: Floats) -> Flags:
    with np.errstate(invalid="ignore"):
        close = np.isfinite(first) & (np.abs(first - second) <= allowed)
    return close | (first == second) | (np.isnan(first) & np.isnan(second))


def disagreements(
    first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, int]]:
    """The columns in which two equally long sets of rows differ, each with its first such row."""
    estimate, se = np.abs(first["estimate"]), first["se"]
    for name, values in first.items():
        if values.dtype.kind != "f":
            same = values == second[name]
        elif name in _ON_THE_ESTIMATES_SCALE:
            scale = np.where(np.isfinite(se) & (se > 0), se, np.abs(values))
            same = _within(values, second[name], _ROUNDING * scale + _LAST_DIGITS * np.nan_to_num(estimate))
        else:
            same = _within(values, second[name], _ROUNDING * np.abs(values) + _LAST_DIGITS**2)
        if not same.all():
            yield name, int(np.argmin(same))


def signature(columns: np.ndarray) -> Signature:
    """Two numbers that any real change in (columns, rows) moves, and that rounding does not.

    They are weighted sums of each column's log size and of its shape, so no column's units drown another.
    """
    values = np.where(np.isfinite(columns), columns, 0.0)
    size = np.abs(values).max(axis=1, keepdims=True)
    size[size == 0] = 1.0
    column_weights, row_weights = (2 + np.cos(np.arange(count)) for count in values.shape)
    shape = (values / size * row_weights).sum(axis=1) / np.sqrt(len(row_weights))
    return [float((column_weights * part).sum()) for part in (np.log(size[:, 0]), shape)]


def same_signature(first: Sequence[float], second: Sequence[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=_LAST_DIGITS, atol=10 * _ROUNDING)
