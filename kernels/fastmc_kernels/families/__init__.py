"""The families of analysis models. A new one is a file here and a line below."""

from fastmc_kernels.families.family import FAMILIES

GAUSSIAN = FAMILIES.add("gaussian:GAUSSIAN")
LOGIT = FAMILIES.add("logit:LOGIT")
PROBIT = FAMILIES.add("probit:PROBIT")
FIRTH = FAMILIES.add("firth:FIRTH", named=False)  # users know it as a method for the logit
POISSON = FAMILIES.add("poisson:POISSON")
COX = FAMILIES.add("cox:COX")
ORDINAL = FAMILIES.add("ordinal:ORDINAL")
