"""Forward selection of helping columns, with a least-squares fit for every test."""

import numpy as np
from scipy import stats


def _left(rows, given):
    """An orthonormal basis (cases, rank) of what the given rows leave of these."""
    left = rows.T - given.T @ np.linalg.lstsq(given.T, rows.T, rcond=1e-8)[0]
    vectors, sizes, _ = np.linalg.svd(left, full_matrices=False)
    return vectors[:, sizes > 1e-5]


def _p_value(target, given, rows, width=None):
    own, added = _left(target, given), _left(rows, given)
    gain, outcomes, width = np.sum((own.T @ added) ** 2), own.shape[1], width or added.shape[1]
    df = len(own) - np.linalg.matrix_rank(given, 1e-5) - width
    if min(outcomes, width, df) <= 0:
        return 1.0
    return stats.f.sf(gain / width / ((outcomes - gain) / df), width * outcomes, df * outcomes)


def select(target, given, candidates, room):
    """`candidates` holds each column's rows by its name, and `given` includes the constant."""
    chosen = []

    def known():
        return np.concatenate([given, *(candidates[c] for c in chosen)])

    def fits(c):
        return c not in chosen and sum(len(candidates[k]) for k in [*chosen, c]) <= room

    def p_values():
        return {c: _p_value(target, known(), rows, len(rows)) for c, rows in candidates.items()}

    first = p_values()
    adjusted = dict(zip(first, stats.false_discovery_control(list(first.values())), strict=True))
    while telling := {c: p for c, p in p_values().items() if p <= 0.05 / len(candidates) and fits(c)}:
        chosen.append(min(telling, key=telling.get))
    for c in sorted(first, key=first.get):
        if adjusted[c] <= 0.05 and fits(c):
            chosen.append(c)
    everything = np.concatenate(list(candidates.values()))
    return (
        list(candidates)
        if len(everything) <= room and _p_value(target, known(), everything) < 0.01
        else chosen
    )


def score_of_holes(values, is_seen):
    """The cases times the R^2 of where a target is seen, on these values and their squares."""
    if len(set(values)) < 2 or len(set(is_seen)) < 2:
        return 0.0
    x, y = stats.zscore(values), is_seen - is_seen.mean()
    design = np.vander(x, min(len(set(values)), 3))
    fitted = design @ np.linalg.lstsq(design, y)[0]
    return len(y) * (fitted @ fitted) / (y @ y)
