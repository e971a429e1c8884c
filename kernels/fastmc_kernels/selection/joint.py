"""What the two selection models share: an outcome equation x'b and a missingness equation z'g.

theta is (b, g, then one or two scalars). A likelihood leaves its derivatives per case in the rows
named here, and `assemble` multiplies them out.
"""

from fastmc_kernels.compiler.jit import Floats, routine
from fastmc_kernels.numerics.linalg import predict, project, weighted_cross
from fastmc_kernels.numerics.newton import Workspace

# The linear predictors; the scores; minus the second derivatives, among the predictors and with each scalar.
X_INDEX, Z_INDEX, X_SCORE, Z_SCORE, XX, XZ, ZZ, X_SCALAR, Z_SCALAR, X_SECOND, Z_SECOND = range(11)
SCRATCH_ROWS = 13  # the last four are free while a binary Heckman likelihood is evaluated


@routine
def predict_both(x: Floats, z: Floats, x_cases: int, z_cases: int, work: Workspace) -> None:
    predict(x, work.theta, x_cases, work.rows[X_INDEX])
    predict(z, work.theta[len(x) :], z_cases, work.rows[Z_INDEX])


@routine
def assemble(x: Floats, z: Floats, x_cases: int, z_cases: int, scalars: int, work: Workspace) -> None:
    """Fill the gradient and information, but for the entries among the scalars themselves.

    Only the first `x_cases` cases depend on x.
    """
    kx, k, rows, information = len(x), len(x) + len(z), work.rows, work.information
    weighted_cross(x, x, rows[XX], x_cases, information, 0, 0)
    weighted_cross(x, z, rows[XZ], x_cases, information, 0, kx)
    weighted_cross(z, z, rows[ZZ], z_cases, information, kx, kx)
    for s in range(scalars):
        project(x, rows[X_SCALAR + 2 * s], x_cases, work.gradient)
        project(z, rows[Z_SCALAR + 2 * s], x_cases, work.gradient[kx:])
        for j in range(k):
            information[j, k + s] = work.gradient[j]
    project(x, rows[X_SCORE], x_cases, work.gradient)
    project(z, rows[Z_SCORE], z_cases, work.gradient[kx:])
