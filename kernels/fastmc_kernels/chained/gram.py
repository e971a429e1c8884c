"""Keeping G = D D' of a chain's design D, so that a linear model need not be fitted from the data.

Over a column's observed cases, the Gram matrix is G less that of its missing cases, which are usually few.
"""

from fastmc_kernels.chained.chain import Chain, gather_rows, missing_cases, observed_cases
from fastmc_kernels.compiler.jit import inlined, unsigned
from fastmc_kernels.numerics.linalg import cholesky, gather, project, weighted_cross

_DEPENDENT = 1e-12  # of a standardised row's sum of squares


@inlined
def start_gram(chain: Chain) -> None:
    design = chain.design
    weighted_cross(design, design, None, chain.values.shape[1], chain.gram, 0, 0)
    for a in range(len(design)):
        for b in range(a):
            chain.gram[a, b] = chain.gram[b, a]


@inlined
def observed_gram(chain: Chain, j: int) -> None:
    """Put the Gram matrix of column j's predictors and itself, where it is observed, in `work.information`.

    `recipients` takes those rows at the missing cases. `fitted` is used only if these are the majority, or
    if the visit is without some cases.
    """
    column, information = chain.columns[j], chain.work.information
    rows = chain.predictor_rows[j][: column.predictors + 1]
    recipients = chain.recipients[: len(rows)]
    gather_rows(chain.design, rows, missing_cases(chain, j), recipients)
    has_all = not column.has_parts and column.observed + column.missing == chain.values.shape[1]
    if has_all and column.missing <= column.observed:
        weighted_cross(recipients, recipients, None, column.missing, information, 0, 0)
        for a in range(len(rows)):
            of_all, own = chain.gram[unsigned(rows[a])], information[a]
            for b in range(a, len(rows)):
                own[unsigned(b)] = of_all[unsigned(rows[unsigned(b)])] - own[unsigned(b)]
    else:
        fitted = chain.fitted[: len(rows)]
        gather_rows(chain.design, rows, observed_cases(chain, j), fitted)
        weighted_cross(fitted, fitted, None, column.observed, information, 0, 0)
    column.has_gram = has_all


@inlined
def is_dropped(chain: Chain, t: int) -> bool:
    """Whether `factor_predictors` found that the t-th predictor depends on the earlier ones."""
    reciprocal_pivots = chain.work.factor[len(chain.work.factor) - 1]
    return reciprocal_pivots[t] == 0.0


@inlined
def factor_predictors(chain: Chain, j: int) -> int:
    """Factor the Gram matrix of j's predictors in `work.information`; returns its rank.

    Predictors that drop out are noted in `adjusted`, unless there are simply too few cases.
    """
    work, k = chain.work, chain.columns[j].predictors
    rank = cholesky(work.information, k, 0.0, _DEPENDENT * chain.values.shape[1], work.factor)
    if rank < min(k, chain.columns[j].observed):
        for t in range(1, k):
            if is_dropped(chain, t):
                chain.adjusted[j, chain.rows[chain.predictor_rows[j, t]].column] = True
    return rank


@inlined
def _add_recipients(chain: Chain, j: int) -> None:
    """Column j's row of G is that of its observed cases, plus that of its new imputations.

    Only for the rows beyond its model must all cases be read.
    """
    column, rows, design = chain.columns[j], chain.predictor_rows[j], chain.design
    k, of_observed, of_missing = column.predictors, chain.work.information, chain.work.gradient
    own = chain.gram[column.row]
    gather(design[column.row], missing_cases(chain, j), chain.recipients[k])
    project(chain.recipients[: k + 1], chain.recipients[k], column.missing, of_missing)
    for t in range(k):
        start, stop = rows[t] + 1, rows[t + 1] if t + 1 < k else len(design)
        if stop - start > (start == column.row):
            project(design[start:stop], design[column.row], chain.values.shape[1], own[start:])
    for t in range(k + 1):
        own[unsigned(rows[t])] = of_observed[t, k] + of_missing[t]
    _mirror_row(chain, column.row)


@inlined
def _mirror_row(chain: Chain, r: int) -> None:
    row, column = chain.gram[r], unsigned(r)
    for t in range(len(chain.design)):
        chain.gram[t, column] = row[t]


@inlined
def update_row(chain: Chain, r: int) -> None:
    """Bring G up to date with one row of the design."""
    project(chain.design, chain.design[r], chain.values.shape[1], chain.gram[r])
    _mirror_row(chain, r)


@inlined
def update_gram(chain: Chain, j: int) -> None:
    """Bring G up to date, after column j's imputations have been installed."""
    column = chain.columns[j]
    if column.has_gram and 2 * column.predictors > len(chain.design):
        _add_recipients(chain, j)
        return
    design, own = chain.design, chain.design[column.row : column.row + column.width]
    if len(own) == 1:
        update_row(chain, column.row)
        return
    weighted_cross(own, design, None, chain.values.shape[1], chain.gram, column.row, 0)  # in one pass
    for r in range(column.row, column.row + column.width):
        _mirror_row(chain, r)
