"""Linear algebra on designs stored one variable to a row, with padded rows.

`n` counts the cases. Past them, to the end of the pack, a design must be finite and a weight zero.
Rows are taken four at a time; a short last group repeats the last row.
"""

import math

from fastmc_kernels.compiler.jit import Floats, Indices, Integers, inlined, routine, unsigned
from fastmc_kernels.compiler.lanes import (
    MANY_REGISTERS,
    WIDTH,
    Lanes,
    first_of,
    load,
    padded,
    splat,
    store,
    total,
    totals,
)

_CHUNK = 512  # cases that are multiplied out while their rows are in the cache
_BLOCK_ROWS = 4 if MANY_REGISTERS else 2  # of a product, two columns wide, whose sums stay in registers
_SMALL = 16  # rows of a factor, which are quickest one at a time
_DEPENDENT = 1e-12  # a row that shrinks by this factor when the earlier ones are removed depends on them


@inlined
def fill(row: Floats, start: int, stop: int, value: float) -> None:
    for i in range(start, stop):
        row[i] = value


@inlined
def copy(source: Floats, target: Floats, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@inlined
def gather(source: Floats, cases: Indices, target: Floats) -> None:
    """target[i] = source[cases[i]], and zero to the end of the pack."""
    n = len(cases)
    if n:
        store(target, padded(n) - WIDTH, 0.0)
    for i in range(n):
        target[i] = source[cases[i]]


@routine
def dot(a: Floats, b: Floats, n: int) -> float:
    s0 = s1 = s2 = s3 = splat(0.0)  # four sums, since each step of one waits for the last
    fours = padded(n) & -(4 * WIDTH)
    for i in range(0, fours, 4 * WIDTH):
        s0 += load(a, i) * load(b, i)
        s1 += load(a, i + WIDTH) * load(b, i + WIDTH)
        s2 += load(a, i + 2 * WIDTH) * load(b, i + 2 * WIDTH)
        s3 += load(a, i + 3 * WIDTH) * load(b, i + 3 * WIDTH)
    for i in range(fours, n, WIDTH):
        s0 += load(a, i) * load(b, i)
    return total((s0 + s1) + (s2 + s3))


@inlined
def mean_of(values: Floats, n: int) -> float:
    """The mean of the first n > 0 values, whatever follows them; exact if they are equal."""
    sums = splat(0.0)
    for i in range(0, n, WIDTH):
        sums += first_of(load(values, i) - values[0], n - i)
    return values[0] + total(sums) / n


@routine
def mean_and_sd(values: Floats, n: int) -> tuple[float, float]:
    mean, squares = mean_of(values, n), splat(0.0)
    for i in range(0, n, WIDTH):
        distance = first_of(load(values, i) - mean, n - i)
        squares += distance * distance
    return mean, math.sqrt(total(squares) / max(n - 1, 1))


@inlined
def _combine_four(
    rows: tuple[Floats, ...], coefficients: Floats, first: int, size: int, n: int, adds: bool, out: Floats
) -> None:
    """Of `size` coefficients, take those from `first` for four rows; past the last they are zero."""
    c0 = coefficients[first]
    c1 = coefficients[first + 1] if first + 1 < size else 0.0
    c2 = coefficients[first + 2] if first + 2 < size else 0.0
    c3 = coefficients[first + 3] if first + 3 < size else 0.0
    for i in range(0, n, WIDTH):
        part = c0 * load(rows[0], i) + c1 * load(rows[1], i) + c2 * load(rows[2], i) + c3 * load(rows[3], i)
        store(out, i, part + load(out, i) if adds else part)


@routine
def predict(x: Floats, coefficients: Floats, n: int, out: Floats) -> None:
    """out = coefficients' x."""
    last = len(x) - 1
    for j in range(0, len(x), 4):
        four = x[j], x[min(j + 1, last)], x[min(j + 2, last)], x[min(j + 3, last)]
        _combine_four(four, coefficients, j, len(x), n, j > 0, out)


@routine
def predict_from(x: Floats, rows: Integers, coefficients: Floats, n: int, out: Floats) -> None:
    """out = coefficients' x[rows]. It begins with the last, which a pass before has left in the cache."""
    last = len(rows) - 1
    for j in range(last & -4, -1, -4):
        four = x[rows[j]], x[rows[min(j + 1, last)]], x[rows[min(j + 2, last)]], x[rows[min(j + 3, last)]]
        _combine_four(four, coefficients, j, len(rows), n, j + 4 <= last, out)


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
        out[unsigned(j)], out[unsigned(j1)], out[unsigned(j2)], out[unsigned(j3)] = totals(s0, s1, s2, s3)


@routine
def weighted_cross(
    a: Floats, b: Floats, weight: Floats | None, n: int, out: Floats, top: int, left: int
) -> None:
    """Write a diag(weight) b' into `out` at (top, left). Without a weight, a and b are zero past n.

    With top == left, a and b must be the same, and only the upper triangle is sure to be written.
    """
    last_row, last_column = len(a) - 1, len(b) - 1
    for start in range(0, max(n, 1), _CHUNK):
        stop = min(start + _CHUNK, n)
        for r0 in range(0, len(a), _BLOCK_ROWS):
            r1, r2, r3 = min(r0 + 1, last_row), min(r0 + 2, last_row), min(r0 + 3, last_row)
            block = (unsigned(top + r0), unsigned(top + r1), unsigned(top + r2), unsigned(top + r3))
            first_column = r0 if top == left else 0
            for c0 in range(first_column, len(b), 2):
                c1 = min(c0 + 1, last_column)
                first, second = unsigned(left + c0), unsigned(left + c1)
                s0, s1, s2, s3 = _sums_so_far(out, block, first, start)
                t0, t1, t2, t3 = _sums_so_far(out, block, second, start)
                for i in range(start, stop, WIDTH):
                    b0, b1 = load(b, c0, i), load(b, c1, i)
                    if weight is not None:
                        b0, b1 = b0 * load(weight, i), b1 * load(weight, i)
                    a0, a1, a2, a3 = load(a, r0, i), load(a, r1, i), load(a, r2, i), load(a, r3, i)
                    s0, s1, s2, s3 = s0 + a0 * b0, s1 + a1 * b0, s2 + a2 * b0, s3 + a3 * b0
                    t0, t1, t2, t3 = t0 + a0 * b1, t1 + a1 * b1, t2 + a2 * b1, t3 + a3 * b1
                if _BLOCK_ROWS == 4:
                    _keep_sums(out, block, first, totals(s0, s1, s2, s3))
                    _keep_sums(out, block, second, totals(t0, t1, t2, t3))
                else:  # the compiler drops the other two rows
                    upper, lower = out[block[0]], out[block[1]]
                    upper[first], lower[first], upper[second], lower[second] = totals(s0, s1, t0, t1)


@inlined
def _sums_so_far(out: Floats, rows: tuple[int, ...], column: int, start: int) -> tuple[Lanes, ...]:
    a = b = c = d = 0.0
    if start:
        a, b, c, d = out[rows[0], column], out[rows[1], column], out[rows[2], column], out[rows[3], column]
    return splat(a / WIDTH), splat(b / WIDTH), splat(c / WIDTH), splat(d / WIDTH)


@inlined
def _keep_sums(out: Floats, rows: tuple[int, ...], column: int, sums: tuple[float, ...]) -> None:
    out[rows[0], column], out[rows[1], column], out[rows[2], column], out[rows[3], column] = sums


@routine
def _eliminate_earlier(matrix: Floats, k: int, j: int, factor: Floats) -> None:
    """Put in `factor` what its first j rows leave of the next four of `matrix`.

    The sums of two packs in each run side by side, and share the loads.
    """
    j1, j2, j3 = unsigned(min(j + 1, k - 1)), unsigned(min(j + 2, k - 1)), unsigned(min(j + 3, k - 1))
    j0, last = unsigned(j), (k - 1) & -WIDTH
    for i in range(j & -WIDTH, k, 2 * WIDTH if MANY_REGISTERS else WIDTH):
        o = min(i + WIDTH, last)
        a, b, c, d = load(matrix, j0, i), load(matrix, j1, i), load(matrix, j2, i), load(matrix, j3, i)
        e, f, g, h = load(matrix, j0, o), load(matrix, j1, o), load(matrix, j2, o), load(matrix, j3, o)
        for t in range(j):
            s0, s1, s2, s3 = factor[t, j0], factor[t, j1], factor[t, j2], factor[t, j3]
            one, other = load(factor, t, i), load(factor, t, o)
            a, b, c, d = a - s0 * one, b - s1 * one, c - s2 * one, d - s3 * one
            e, f, g, h = e - s0 * other, f - s1 * other, g - s2 * other, h - s3 * other
        _store_four(factor, (j0, j1, j2, j3), i, (a, b, c, d))
        if MANY_REGISTERS:  # or else the compiler drops the second pack
            _store_four(factor, (j0, j1, j2, j3), o, (e, f, g, h))


@inlined
def _store_four(out: Floats, rows: tuple[int, ...], i: int, packs: tuple[Lanes, ...]) -> None:
    store(out, rows[0], i, packs[0])
    store(out, rows[1], i, packs[1])
    store(out, rows[2], i, packs[2])
    store(out, rows[3], i, packs[3])


@inlined
def _factor_rows(k: int, first: int, stop: int, ridge: float, factor: Floats) -> int:
    """Finish rows from which the earlier ones are eliminated; returns how many are kept.

    Their places among the reciprocals hold the least pivots. Each pivot waits only for the division by
    the one before, and not for its root.
    """
    reciprocals, rank, pivot = factor[len(factor) - 1], 0, factor[first, first] + ridge
    for j in range(first, stop):
        row, following = factor[unsigned(j)], unsigned(min(j + 1, stop - 1))
        is_kept = pivot > reciprocals[unsigned(j)]
        inverse = 1.0 / pivot if is_kept else 0.0
        pivot = factor[following, following] + ridge - row[following] * row[following] * inverse
        reciprocals[unsigned(j)], rank = math.sqrt(inverse), rank + is_kept
        for c in range((k - 1) & -WIDTH, ((j + 1) & -WIDTH) - 1, -WIDTH):  # backward: `row` is read below
            pack = load(row, c)
            for r in range(j + 1, min(stop, c + WIDTH)):
                store(factor, r, c, load(factor, r, c) - row[unsigned(r)] * (pack * inverse))
            store(row, c, pack * reciprocals[unsigned(j)])
    return rank


@routine
def cholesky(matrix: Floats, k: int, ridge: float, floor: float, factor: Floats) -> int:
    """Upper R with R'R = matrix[:k, :k] + ridge I, from the upper triangle; returns the rank.

    The last row of `factor` takes the reciprocals of R's diagonal. A variable whose pivot is at most
    `floor`, or lost in rounding, is dropped: its row is zero, and solves give it a zero.
    """
    rank = first = 0
    while first < k:
        stop = min(first + (4 if first else _SMALL), k)
        for j in range(first, stop):
            factor[len(factor) - 1, unsigned(j)] = max(floor, 1e-13 * abs(matrix[j, j] + ridge))
        if first:
            _eliminate_earlier(matrix, k, first, factor)
        else:
            for c in range(0, k, WIDTH):
                for j in range(min(stop, c + WIDTH)):
                    store(factor, j, c, load(matrix, j, c))
        rank, first = rank + _factor_rows(k, first, stop, ridge, factor), stop
    return rank


@routine
def solve_lower(factor: Floats, k: int, v: Floats) -> float:
    """v <- R'^-1 v; returns its squared length, which is the old v' (R'R)^-1 v."""
    reciprocals = factor[len(factor) - 1]
    length, eliminated = 0.0, 0
    for j in range(k):
        if j >= _SMALL and j % WIDTH == 0 and j + WIDTH <= k:
            pack = load(v, j)
            for t in range(j):
                pack -= load(factor, t, j) * v[t]
            store(v, j, pack)
            eliminated = j
        rest = v[j]
        first = eliminated if j < eliminated + WIDTH else 0
        for t in range(first, j):
            rest -= factor[unsigned(t), j] * v[unsigned(t)]
        v[j] = rest = rest * reciprocals[j]
        length += rest * rest
    return length


@inlined
def solve_lower_each(factor: Floats, k: int, v: Floats) -> Lanes:
    """`solve_lower` for a vector in each lane. v holds a pack for each of the k entries."""
    reciprocals, length = factor[len(factor) - 1], splat(0.0)
    for j in range(k):
        rest = load(v, j * WIDTH)
        for t in range(j):
            rest -= factor[t, j] * load(v, t * WIDTH)
        rest *= reciprocals[j]
        store(v, j * WIDTH, rest)
        length += rest * rest
    return length


@routine
def solve_upper(factor: Floats, k: int, v: Floats) -> None:
    """v <- R^-1 v."""
    reciprocals = factor[len(factor) - 1]
    for j in range(k - 1, -1, -1):
        rest, near = v[j], k
        if k - j > _SMALL:
            sums, near = splat(0.0), k - ((k - 1 - j) & -WIDTH)
            for t in range(near, k, WIDTH):
                sums += load(factor, j, t) * load(v, t)
            rest -= total(sums)
        for t in range(near - 1, j, -1):
            rest -= factor[unsigned(j), unsigned(t)] * v[unsigned(t)]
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
        for _ in range(2):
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
