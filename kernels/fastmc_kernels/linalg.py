"""Linear algebra on designs stored one variable to a row, with padded rows.

`n` counts the cases. Past them, to the end of the pack, a design must be finite and a weight zero.
Rows are taken four at a time; a short last group repeats the last row.
"""

import math

from fastmc_kernels.jit import Floats, Indices, inlined, routine
from fastmc_kernels.lanes import WIDTH, load, padded, positions, splat, store, total, where

_CHUNK = 512  # cases that are multiplied out while their rows are in the cache
_DEPENDENT = 1e-12  # a row that shrinks by this factor when the earlier ones are removed depends on them


@inlined
def fill(row: Floats, start: int, stop: int, value: float) -> None:
    for i in range(start, stop):
        row[i] = value


@inlined
def copy(source: Floats, target: Floats, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@routine
def gather(source: Floats, cases: Indices, target: Floats) -> None:
    """target[i] = source[cases[i]], and zero to the end of the pack."""
    n = len(cases)
    if n:
        store(target, padded(n) - WIDTH, 0.0)
    for i in range(n):
        target[i] = source[cases[i]]


@routine
def dot(a: Floats, b: Floats, n: int) -> float:
    sums = splat(0.0)
    for i in range(0, n, WIDTH):
        sums += load(a, i) * load(b, i)
    return total(sums)


@routine
def mean_of(values: Floats, n: int) -> float:
    """The mean of the first n > 0 values, whatever follows them; exact if they are equal."""
    sums = splat(0.0)
    for i in range(0, n, WIDTH):
        sums += where(positions(i) < n, load(values, i) - values[0], 0.0)
    return values[0] + total(sums) / n


@routine
def mean_and_sd(values: Floats, n: int) -> tuple[float, float]:
    mean, squares = mean_of(values, n), splat(0.0)
    for i in range(0, n, WIDTH):
        distance = where(positions(i) < n, load(values, i) - mean, 0.0)
        squares += distance * distance
    return mean, math.sqrt(total(squares) / max(n - 1, 1))


@routine
def predict(x: Floats, coefficients: Floats, n: int, out: Floats) -> None:
    """out = coefficients' x."""
    last = len(x) - 1
    for j in range(0, len(x), 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        c0 = coefficients[j]
        c1 = coefficients[j1] if j + 1 <= last else 0.0
        c2 = coefficients[j2] if j + 2 <= last else 0.0
        c3 = coefficients[j3] if j + 3 <= last else 0.0
        for i in range(0, n, WIDTH):
            part = c0 * load(x, j, i) + c1 * load(x, j1, i) + c2 * load(x, j2, i) + c3 * load(x, j3, i)
            store(out, i, part + load(out, i) if j else part)


@routine
def project(x: Floats, v: Floats, n: int, out: Floats) -> None:
    """out = x v."""
    last = len(x) - 1
    for j in range(0, len(x), 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        s0 = s1 = s2 = s3 = splat(0.0)
        for i in range(0, n, WIDTH):
            values = load(v, i)
            s0 += values * load(x, j, i)
            s1 += values * load(x, j1, i)
            s2 += values * load(x, j2, i)
            s3 += values * load(x, j3, i)
        out[j], out[j1], out[j2], out[j3] = total(s0), total(s1), total(s2), total(s3)


@routine
def weighted_cross(a: Floats, b: Floats, weight: Floats, n: int, out: Floats, top: int, left: int) -> None:
    """Write a diag(weight) b' into `out` at (top, left).

    With top == left, a and b must be the same, and only the upper triangle is sure to be written.
    """
    rows, last = len(a), len(b) - 1
    for start in range(0, max(n, 1), _CHUNK):
        stop = min(start + _CHUNK, n)
        for r in range(0, rows, 2):
            r1 = min(r + 1, rows - 1)
            for c in range(r if top == left else 0, last + 1, 4):
                c1, c2, c3 = min(c + 1, last), min(c + 2, last), min(c + 3, last)
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0.0)
                for i in range(start, stop, WIDTH):
                    w = load(weight, i)
                    upper, lower = w * load(a, r, i), w * load(a, r1, i)
                    b0, b1, b2, b3 = load(b, c, i), load(b, c1, i), load(b, c2, i), load(b, c3, i)
                    s0, s1, s2, s3 = s0 + upper * b0, s1 + upper * b1, s2 + upper * b2, s3 + upper * b3
                    t0, t1, t2, t3 = t0 + lower * b0, t1 + lower * b1, t2 + lower * b2, t3 + lower * b3
                _add_strip(
                    out[top + r], left + c, last - c, start, total(s0), total(s1), total(s2), total(s3)
                )
                if r1 > r:
                    row = out[top + r1]
                    _add_strip(row, left + c, last - c, start, total(t0), total(t1), total(t2), total(t3))


@inlined
def _add_strip(row: Floats, at: int, spare: int, keep: int, a: float, b: float, c: float, d: float) -> None:
    row[at] = row[at] + a if keep else a
    if spare > 0:
        row[at + 1] = row[at + 1] + b if keep else b
    if spare > 1:
        row[at + 2] = row[at + 2] + c if keep else c
    if spare > 2:
        row[at + 3] = row[at + 3] + d if keep else d


@routine
def cholesky(matrix: Floats, k: int, ridge: float, floor: float, factor: Floats) -> int:
    """Upper R with R'R = matrix[:k, :k] + ridge I, from the upper triangle; returns the rank.

    The last row of `factor` takes the reciprocals of R's diagonal. A variable whose pivot is at most
    `floor`, or lost in rounding, is dropped: its row is zero, and solves give it a zero.
    """
    reciprocals = factor[len(factor) - 1]
    rank = 0
    for j in range(k):
        pivot = matrix[j, j] + ridge
        least = max(floor, 1e-13 * abs(pivot))
        for t in range(j):
            pivot -= factor[t, j] * factor[t, j]
        kept = pivot > least
        rank += kept
        scale = reciprocals[j] = 1.0 / math.sqrt(pivot) if kept else 0.0
        for c in range((j + 1) & -WIDTH, k, WIDTH):
            row = load(matrix, j, c)
            for t in range(j):
                row -= factor[t, j] * load(factor, t, c)
            store(factor, j, c, row * scale)
    return rank


@routine
def solve_lower(factor: Floats, k: int, v: Floats) -> float:
    """v <- R'^-1 v; returns its squared length, which is the old v' (R'R)^-1 v."""
    reciprocals = factor[len(factor) - 1]
    length = 0.0
    for j in range(k):
        rest = v[j]
        for t in range(j):
            rest -= factor[t, j] * v[t]
        v[j] = rest = rest * reciprocals[j]
        length += rest * rest
    return length


@routine
def solve_upper(factor: Floats, k: int, v: Floats) -> None:
    """v <- R^-1 v."""
    reciprocals = factor[len(factor) - 1]
    for j in range(k - 1, -1, -1):
        rest = v[j]
        for t in range(k - 1, j, -1):
            rest -= factor[j, t] * v[t]
        v[j] = rest * reciprocals[j]


@routine
def remove_component(unit: Floats, row: Floats, n: int) -> float:
    """Take from `row` its projection on `unit` (of mean square 1); returns the coefficient."""
    share = dot(unit, row, n) / n
    for i in range(0, n, WIDTH):
        store(row, i, load(row, i) - share * load(unit, i))
    return share


@routine
def orthonormalise(x: Floats, n: int, basis: Floats) -> bool:
    """Make the rows of x (zero past n) orthogonal with mean square 1; False if they are dependent.

    The new x is `basis` times the old. Fits run on it, so that units, offsets and strong
    correlations cannot harm them.
    """
    for j in range(len(x)):
        fill(basis[j], 0, len(x), 0.0)
        basis[j, j] = 1.0
        first = length = dot(x[j], x[j], n)
        for _ in range(2 if j else 0):
            for t in range(j):
                share = remove_component(x[t], x[j], n)
                for c in range(t + 1):
                    basis[j, c] -= share * basis[t, c]
            length = dot(x[j], x[j], n)
            if length > 1e-4 * first:  # too little cancelled to need a second pass
                break
        if not _DEPENDENT**2 * first < length < math.inf:
            return False
        scale = math.sqrt(n / length)
        for i in range(0, n, WIDTH):
            store(x, j, i, scale * load(x, j, i))
        for c in range(j + 1):
            basis[j, c] *= scale
    return True
