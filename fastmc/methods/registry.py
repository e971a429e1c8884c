"""The built-in methods, by name."""

from fastmc.methods.deletion import Available, Firth, Full, Listwise, Locf
from fastmc.methods.imputation import Heckman, Mean, Mice, Regression
from fastmc.methods.method import Method
from fastmc.methods.selection import FirthIbrahimLipsitz, HeckmanMl, IbrahimLipsitz

METHODS: dict[str, type[Method]] = {
    "full": Full,
    "listwise": Listwise,
    "available": Available,
    "firth": Firth,
    "mean": Mean,
    "regression": Regression,
    "locf": Locf,
    "mice": Mice,
    "heckman": Heckman,
    "heckman-ml": HeckmanMl,
    "il": IbrahimLipsitz,
    "fil": FirthIbrahimLipsitz,
}
