"""A multinomial logit on stacked rows. A weak normal prior keeps its standardised slopes finite."""

from fastmc_kernels.compatible.state import State
from fastmc_kernels.compiler.jit import routine
from fastmc_kernels.imputers.polyreg import multinomial_likelihood
from fastmc_kernels.numerics.newton import RUNNING, advance, begin
from fastmc_kernels.status import NOT_CONVERGED, OK

_SLOPE_PRECISION, _INTERCEPT_PRECISION = 1.0 / 2.5**2, 1.0 / 10.0**2
_TOLERANCE = 0.1


@routine
def fit_logit(state: State, k: int, classes: int, n: int) -> int:
    """From `work.theta`. After the k predictors come a dummy for each class, and then the weights."""
    work, stacked, search = state.work, state.stacked, begin()
    while search.status == RUNNING:
        value = multinomial_likelihood(stacked[:k], stacked[k : k + classes], stacked[k + classes], n, work)
        for t in range(k * classes):
            precision = _SLOPE_PRECISION if t % k else _INTERCEPT_PRECISION
            value -= 0.5 * precision * work.theta[t] ** 2
            work.gradient[t] -= precision * work.theta[t]
            work.information[t, t] += precision
        search = advance(search, value, work, k * classes, _TOLERANCE)
    return OK if search.status == OK else NOT_CONVERGED
