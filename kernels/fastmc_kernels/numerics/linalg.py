"""Linear algebra on designs stored one variable to a row, with padded rows.

`n` counts the cases. Past them, to the end of the pack, a design must be finite and a weight zero.
Rows are taken four at a time; a short last group repeats the last row.
"""

import math

from fastmc_kernels.compiler.jit import Floats, Indices, inlined, routine, unsigned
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

    Four sums run side by side, and share each load. Their places among the reciprocals keep the diagonal.
    """
    j1, j2, j3 = unsigned(min(j + 1, k - 1)), unsigned(min(j + 2, k - 1)), unsigned(min(j + 3, k - 1))
    j0 = unsigned(j)
    for r in range(j, min(j + 4, k)):
        factor[len(factor) - 1, r] = matrix[r, r]
    for i in range(j & -WIDTH, k, WIDTH):
        a, b, c, d = load(matrix, j0, i), load(matrix, j1, i), load(matrix, j2, i), load(matrix, j3, i)
        for t in range(j):
            earlier = load(factor, t, i)
            a, b = a - factor[t, j0] * earlier, b - factor[t, j1] * earlier
            c, d = c - factor[t, j2] * earlier, d - factor[t, j3] * earlier
        store(factor, j0, i, a)
        store(factor, j1, i, b)
        store(factor, j2, i, c)
        store(factor, j3, i, d)


@routine
def cholesky(matrix: Floats, k: int, ridge: float, floor: float, factor: Floats) -> int:
    """Upper R with R'R = matrix[:k, :k] + ridge I, from the upper triangle; returns the rank.

    The last row of `factor` takes the reciprocals of R's diagonal. A variable whose pivot is at most
    `floor`, or lost in rounding, is dropped: its row is zero, and solves give it a zero.
    """
    reciprocals = factor[len(factor) - 1]
    rank = eliminated = 0
    for j in range(k):
        if j >= _SMALL and j % 4 == 0:
            _eliminate_earlier(matrix, k, j, factor)
            eliminated = j
        whole = reciprocals[j] if eliminated else matrix[j, j]
        pivot, least = (factor[j, j] if eliminated else whole) + ridge, max(floor, 1e-13 * abs(whole + ridge))
        for t in range(eliminated, j):
            pivot -= factor[unsigned(t), j] * factor[unsigned(t), j]
        kept = pivot > least
        rank += kept
        scale = reciprocals[j] = 1.0 / math.sqrt(pivot) if kept else 0.0
        for c in range((j + 1) & -WIDTH, k, WIDTH):
            row = load(factor, j, c) if eliminated else load(matrix, j, c)
            for t in range(eliminated, j):
                row -= factor[unsigned(t), j] * load(factor, t, c)
            store(factor, j, c, row * scale)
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
