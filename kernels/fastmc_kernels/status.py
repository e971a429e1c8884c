"""How a fit ended. Kernels return the code; `STATUS_NAMES[code]` is its name."""

OK = 0
BOUNDARY = 1  # a nuisance parameter is at its limit; the estimates are usable
SEPARATED = 2
NOT_CONVERGED = 3
SINGULAR = 4
TOO_FEW_ROWS = 5
ERROR = 6  # a user's function raised
NOT_ESTIMATED = 7  # a user's method left this term out

STATUS_NAMES = (
    "ok",
    "boundary",
    "separated",
    "not-converged",
    "singular",
    "too-few-rows",
    "error",
    "not-estimated",
)
