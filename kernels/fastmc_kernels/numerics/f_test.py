"""The upper tail of the F distribution."""

import math

from fastmc_kernels.compiler.jit import routine

_MOST_TERMS = 10_000


@routine
def _lower_beta(x: float, rest: float, a: float, b: float) -> float:
    """I_x(a, b) by its continued fraction (DLMF 8.17.22), for x below the mean; rest is 1 - x."""
    before, now, value = 0.0, 1.0, 1.0  # ratios of successive denominators and of numerators
    for k in range(1, _MOST_TERMS):
        m = k // 2
        term = (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) * x / ((a + k - 1) * (a + k))
        before, now = 1 / (1 + term * before), 1 + term / now
        value *= before * now
        if abs(before * now - 1) < 1e-14:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(rest) - log_beta) / (a * value)


@routine
def f_test(explained: float, unexplained: float, df: float, df_left: float) -> float:
    """The p value of two sums of squares: I_x(df_left / 2, df / 2), where x is the unexplained share."""
    if not (explained > 0 and df > 0 and df_left > 0):
        return 1.0
    x, rest = unexplained / (explained + unexplained), explained / (explained + unexplained)
    a, b = df_left / 2, df / 2
    return _lower_beta(x, rest, a, b) if x < (a + 1) / (a + b + 2) else 1 - _lower_beta(rest, x, b, a)
