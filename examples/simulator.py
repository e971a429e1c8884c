"""A simulator of its own, built on fastmc's kernels alone.

Students with a low pretest score tend to skip the posttest. How far off is the mean posttest score
under listwise deletion, and under predictive mean matching?
"""

import numpy as np
from numba import njit, prange
from numba.typed import List

from fastmc_kernels import (
    GAUSSIAN,
    LEFT,
    PER_SD,
    ampute_logistic,
    fit_regression,
    match_donors,
    truncated_normal,
    truncated_normal_each,
)

STUDENTS = 400
IMPUTATIONS = 10
TASKS = 8
REPLICATIONS_PER_TASK = 250


@njit
def replicate(rng: np.random.Generator) -> tuple[float, float]:
    """The errors of the two methods against the mean of the complete data."""
    design = np.ones((STUDENTS, 2))
    pre = truncated_normal(rng, 40.0, 15.0, 0.0, 100.0, STUDENTS)
    post = truncated_normal_each(rng, 25.0 + 0.8 * pre, np.full(STUDENTS, 12.0), 0.0, 100.0)
    for student in range(STUDENTS):
        design[student, 1] = pre[student]
    missing = ampute_logistic(rng, design, np.array([0.0, 1.0]), 0.3, LEFT, PER_SD)

    seen = np.flatnonzero(~missing)
    scores = post[seen]
    slope = fit_regression(design[seen], scores, GAUSSIAN).estimate[1]
    # Matching on the fitted slope is enough for a mean; standard errors need `impute`'s parameter draw.
    imputed_total = 0.0
    for _ in range(IMPUTATIONS):
        imputed_total += scores[match_donors(rng, slope * pre[seen], slope * pre[missing], 5)].sum()
    matched_mean = (scores.sum() + imputed_total / IMPUTATIONS) / STUDENTS
    return scores.mean() - post.mean(), matched_mean - post.mean()


@njit(parallel=True)
def simulate(generators: List, errors: np.ndarray) -> None:
    # A Generator is not thread-safe; one for each task also frees the result from the thread count.
    for task in prange(len(generators)):
        rng = generators[np.int64(task)]
        for r in range(errors.shape[1]):
            errors[task, r, 0], errors[task, r, 1] = replicate(rng)


def main() -> None:
    errors = np.empty((TASKS, REPLICATIONS_PER_TASK, 2))
    simulate(List(np.random.default_rng(1).spawn(TASKS)), errors)
    for method, error in zip(("listwise", "matching"), errors.reshape(-1, 2).T, strict=True):
        print(
            f"{method}: bias {error.mean():.2f} points (Monte Carlo SE {error.std() / len(error) ** 0.5:.2f})"
        )


if __name__ == "__main__":
    main()
