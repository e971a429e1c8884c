"""The imputers. A new one is a file here and a line below."""

from fastmc_kernels.chained.imputer import IMPUTERS
from fastmc_kernels.kinds import Kind

PMM = IMPUTERS.add("pmm:PMM")
NORM = IMPUTERS.add("norm:NORM")
REGRESSION = IMPUTERS.add("regression:REGRESSION", named=False)  # pooled, it would understate every variance
LOGREG = IMPUTERS.add("logreg:LOGREG")
POLYREG = IMPUTERS.add("polyreg:POLYREG")
HECKMAN = IMPUTERS.add("heckman:HECKMAN")
LRD = IMPUTERS.add("lrd:LRD")
CART = IMPUTERS.add("cart:CART")
RF = IMPUTERS.add("rf:RF")
POLR = IMPUTERS.add("polr:POLR")
POISSON_IMPUTER = IMPUTERS.add("poisson:POISSON")  # POISSON is the family
NORM_BOOT = IMPUTERS.add("norm_boot:NORM_BOOT")
NORM_NOB = IMPUTERS.add("norm_nob:NORM_NOB")
IL = IMPUTERS.add("il:IL")

DEFAULTS = {
    Kind.CONTINUOUS: LRD,
    Kind.COUNT: LRD,
    Kind.BINARY: LOGREG,
    Kind.NOMINAL: POLYREG,
    Kind.ORDINAL: POLR,
}
# For numbers with a delta. Matching cannot leave the observed range, so it would deliver a smaller shift.
DEFAULT_IF_SHIFTED = NORM
