"""How many sweeps a chain needs to forget its random start, and whether it has."""

from collections.abc import Mapping

import numpy as np

from fastmc.core.text import quoted
from fastmc.methods.mi.linear_search import precision_of, thinned
from fastmc_kernels.chained.survey import MOST_ITERATIONS, needed_sweeps
from fastmc_kernels.compiler.jit import Flags, Floats

DEFAULT_ITERATIONS = 5
_FALSE_ALARMS = 1e-3

Traces = Mapping[str, Floats]  # by column: (chains, iterations, 2), the mean and SD of its imputations


def needed_iterations(values: Floats, holes: Flags, numeric: list[int], at_least: int) -> int:
    """As the kernels' survey has it, for data whose correlations are too near singular for that."""
    if len(numeric) < 2:
        return at_least
    precision = precision_of(thinned(values, numeric), floor=1 / MOST_ITERATIONS)
    return needed_sweeps(precision, np.where(thinned(holes, numeric), np.nan, 0.0), at_least)


def sweeps_note(needed: int, asked: int | None) -> str:
    outcome = "took" if asked is None else f"may be biased at {asked} and need about"
    return f"closely related columns are missing together, so the chains {outcome} {needed} iterations"


def drift_notes(traces: Traces) -> list[str]:
    """R-hat misses chains that all move the same way, so their last two steps get a t test."""
    from scipy.special import stdtrit

    drifting = []
    for name, trace in traces.items():
        if len(trace) > 2 and trace.shape[1] > 2:
            steps = trace[:, -1, 0] - trace[:, -3, 0]
            limit = stdtrit(len(steps) - 1, 1 - _FALSE_ALARMS / len(traces))
            if abs(steps.mean()) > limit * steps.std(ddof=1) / np.sqrt(len(steps)):
                drifting.append(name)
    return [f"the chains of {quoted(drifting)} were still drifting; raise iterations"] if drifting else []
