"""Whether chains have forgotten their random start."""

from collections.abc import Mapping

import numpy as np

from fastmc_kernels.compiler.jit import Floats

DEFAULT_ITERATIONS = 5
_FALSE_ALARMS = 1e-3
_LONG = 50  # sweeps
_FOR_LONG_CHAINS = "more sweeps would gain little, so carry or drop the columns that restate others"
_STUCK = 8.0  # an R-hat that no affordable number of sweeps brings down

Traces = Mapping[str, Floats]  # by column: (chains, iterations, 2), the mean and SD of its imputations


def sweeps_note(needed: int, asked: int | None, is_related: bool = True) -> str:
    outcome = "took" if asked is None else f"may be biased at {asked} and need about"
    cause = (
        "related columns are missing together or in turn"
        if is_related
        else "many rows lack a term of the analysis"
    )
    return f"{cause}, so the chains {outcome} {needed} iterations"


def rhat(trace: Floats) -> Floats:
    """Gelman and Rubin's ratio for the mean and the SD, over the later half of the sweeps.

    It is 1 where there is nothing to converge: if all chains agree at every sweep. It is
    infinite if each stays at a value of its own, and NaN only for fewer than two chains or three sweeps.
    """
    later = trace[:, trace.shape[1] // 2 :]
    chains, length = later.shape[:2]
    if min(chains, length) < 2:
        return np.full(2, np.nan)
    within, between = later.var(axis=1, ddof=1).mean(axis=0), later.mean(axis=1).var(axis=0, ddof=1)
    moves, differs = np.ptp(later, axis=1).any(axis=0), np.ptp(later, axis=(0, 1)) > 0
    ratio = np.sqrt((length - 1) / length + between / np.where(moves, within, 1.0))
    return np.where(moves, ratio, np.where(differs, np.inf, 1.0))


def _has_not_mixed(trace: Floats, alarms: float) -> bool:
    """Short chains that mix well have an R-hat above 1 too, and few chains a noisy one."""
    from scipy.special import fdtri

    chains, length = len(trace), trace.shape[1] - trace.shape[1] // 2
    by_chance = np.sqrt(1 + fdtri(chains - 1, chains * (length - 1), 1 - alarms) * 3 / length)
    return bool(rhat(trace)[0] > max(1.2 + 4 / length, by_chance))


def _drifts(trace: Floats, alarms: float) -> bool:
    """R-hat misses chains that all move the same way, so their last two steps get a t test."""
    from scipy.special import stdtrit

    steps = trace[:, -1, 0] - trace[:, -3, 0]
    return bool(
        abs(steps.mean()) > stdtrit(len(steps) - 1, 1 - alarms) * steps.std(ddof=1) / np.sqrt(len(steps))
    )


def mixing_notes(traces: Traces) -> list[str]:
    """What is wrong with the chains, and what would help."""
    stuck: dict[str, str] = {}
    slow: dict[str, str] = {}
    for name, trace in traces.items():
        if len(trace) < 3 or trace.shape[1] < 3:
            continue
        if _has_not_mixed(trace, _FALSE_ALARMS / len(traces)):
            ratio = rhat(trace)[0]
            (stuck if ratio > _STUCK else slow)[name] = f"R-hat {ratio:.1f}"
        elif _drifts(trace, _FALSE_ALARMS / len(traces)):
            slow[name] = "still drifting"
    notes = []
    if stuck:
        notes.append(
            f"the chains of {_listed(stuck)} have stayed near their random start, so their imputations "
            "cannot be trusted. Other columns nearly determine them: carry or drop the one that is derived "
            "from the rest, or name fewer predictors"
        )
    if slow:
        iterations = next(iter(traces.values())).shape[1]
        advice = f"try iterations={10 * iterations}" if iterations < _LONG else _FOR_LONG_CHAINS
        notes.append(f"the chains of {_listed(slow)} have not settled; {advice}")
    return notes


def _listed(findings: Mapping[str, str]) -> str:
    return ", ".join(f"{name!r} ({finding})" for name, finding in findings.items())
