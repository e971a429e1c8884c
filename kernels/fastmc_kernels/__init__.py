"""Compiled numerics for missing data, callable from Python and from your own `@njit` functions."""

from fastmc_kernels.chained.plan import HECKMAN, LOGREG, NORM, PMM, POLYREG, REGRESSION, Plan, default_plan
from fastmc_kernels.chained.sweeps import complete, impute, new_chain, start_chain, sweep
from fastmc_kernels.families.binary import FIRTH, GAUSSIAN, LOGIT, PROBIT
from fastmc_kernels.families.fitting import fit_regression
from fastmc_kernels.numerics.pooling import rubin
from fastmc_kernels.sampling.amputation import (
    LEFT,
    MID,
    PER_SD,
    PER_UNIT,
    RIGHT,
    STANDARDISED_SCORE,
    TAIL,
    ampute_groups,
    ampute_logistic,
    ampute_patterns,
    ampute_selection,
    missing_probabilities,
)
from fastmc_kernels.sampling.matching import match_donors
from fastmc_kernels.sampling.truncated import truncated_normal, truncated_normal_each
from fastmc_kernels.selection.heckman_ml import fit_heckman
from fastmc_kernels.selection.ibrahim_lipsitz import em_step, fit_ibrahim_lipsitz
from fastmc_kernels.status import BOUNDARY, NOT_CONVERGED, OK, SEPARATED, SINGULAR, STATUS_NAMES, TOO_FEW_ROWS
