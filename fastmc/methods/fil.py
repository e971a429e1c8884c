"""Ibrahim and Lipsitz's EM with Firth's correction (Maity, Pradhan and Das 2019)."""

from fastmc.methods.il import IbrahimLipsitz


class FirthIbrahimLipsitz(IbrahimLipsitz):
    firth = True
    at_the_boundary = (
        "the information is not positive definite, so standard errors come from the penalised one"
    )
