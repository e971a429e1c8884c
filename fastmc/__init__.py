"""A fast Monte Carlo engine for missing-data research."""

from importlib import import_module
from typing import Any

from fastmc.errors import FastmcError, InputError, RunError
from fastmc.version import __version__

# Loaded on first use, so that `fastmc --help` does not wait for Numba and pandas.
_HOMES = {
    "Details": "fastmc.analysis.fits",
    "Drawer": "fastmc.methods.mi.base",
    "Family": "fastmc_kernels",
    "Fits": "fastmc.analysis.fits",
    "Handler": "fastmc.methods.method",
    "ImputationMethod": "fastmc.methods.mi.base",
    "Imputations": "fastmc.analysis.imputations",
    "Imputer": "fastmc_kernels",
    "Kind": "fastmc_kernels",
    "Method": "fastmc.methods.method",
    "Results": "fastmc.results.results",
    "Study": "fastmc.study.study",
    "ampute": "fastmc.own_data.amputation",
    "delta_sweep": "fastmc.own_data.sensitivity",
    "fit": "fastmc.own_data.fitting",
    "load_study": "fastmc.study.files",
    "merge": "fastmc.runs",
    "mice": "fastmc.own_data.imputation",
    "missing_pattern": "fastmc.own_data.diagnostics",
    "open_run": "fastmc.runs",
    "plot_pattern": "fastmc.own_data.plots",
    "pool": "fastmc.own_data.pooling",
    "read_table": "fastmc.files.reading",
    "replay": "fastmc.runs",
    "run": "fastmc.runs",
    "summarize": "fastmc.results.measures.summary",
}

__all__ = ["FastmcError", "InputError", "RunError", "__version__"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastmc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
