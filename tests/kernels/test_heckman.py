import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc_kernels import BOUNDARY, OK, SEPARATED, SINGULAR, TOO_FEW_ROWS, fit_heckman
from tests.kernels.samples import EXPECTED, read, selection_sample
from tests.reference import heckman

pytestmark = pytest.mark.parametrize("binary", [True, False])


def stored(binary):
    name = "heckman_binary.csv" if binary else "heckman_continuous.csv"
    z, y = read(name)
    return (z[:, :3].copy(), z, y, ~np.isnan(y)), EXPECTED[name]["heckman-ml"]


def test_agrees_with_r(binary):
    data, expected = stored(binary)
    fit = fit_heckman(*data, binary)
    assert fit.status == OK
    for ours, theirs in [
        (fit[:2], [expected["estimate"], expected["se"]]),
        (fit[2:4], list(expected["selection"].values())),
        ([fit.sigma, fit.sigma_se], [1, np.nan] if binary else list(expected["sigma"].values())),
        ([fit.rho, fit.rho_se], list(expected["rho"].values())),
        (fit.loglik, expected["loglik"]),
    ]:
        assert_allclose(ours, theirs, rtol=0, atol=1e-5)


def test_units_and_offsets_do_not_matter(binary):
    (x, z, y, observed), _ = stored(binary)
    units, y_unit = np.array([1, 1e-6, 1, 1e9]), 1 if binary else 1e-6
    moved_z = z * units + [0, 0, 1.7e9, 0]
    plain = fit_heckman(x, z, y, observed, binary)
    moved = fit_heckman(moved_z[:, :3].copy(), moved_z, y * y_unit + (not binary), observed, binary)
    assert_allclose((moved[:2] * units[:3] / y_unit)[:, 1:], np.array(plain[:2])[:, 1:], 1e-5)
    assert moved.rho == pytest.approx(plain.rho, abs=1e-5)


def test_small_samples_without_an_exclusion_end_at_a_maximum_or_the_boundary(binary):
    rng, statuses = np.random.default_rng(1), set()
    for _ in range(60):
        x, _, y, observed = selection_sample(rng, 60, 0.6, binary)
        fit = fit_heckman(x, x, y, observed, binary)
        statuses.add(fit.status)
        if fit.status == BOUNDARY:
            assert abs(fit.rho) > 0.99
            assert np.isnan(fit.rho_se)
            assert np.isfinite(fit.se).all()
        elif fit.status == OK:
            theta = np.r_[
                fit.estimate, fit.selection, [] if binary else np.log(fit.sigma), np.arctanh(fit.rho)
            ]
            nearby = theta + 1e-3 * np.r_[[0 * theta], np.eye(len(theta)), -np.eye(len(theta))]
            values = [heckman.loglik(x, x, y, observed, binary, at) for at in nearby]
            assert (values[0], max(values)) == pytest.approx((fit.loglik, fit.loglik), abs=1e-9)
    assert {OK, BOUNDARY} <= statuses <= {OK, BOUNDARY, SEPARATED}


def test_degenerate_data_get_a_status(binary):
    x, z, y, observed = selection_sample(np.random.default_rng(2), 80, 0.3, binary)
    for data, status in [
        ((x, z, y, observed | True), TOO_FEW_ROWS),
        ((x, z, y, observed & False), TOO_FEW_ROWS),
        ((x, np.c_[z, z[:, 1]], y, observed), SINGULAR),
        ((x, z, y, z[:, 3] > -0.3), SEPARATED),
        ((x, z, 0 * y, observed), SEPARATED if binary else SINGULAR),
    ]:
        fit = fit_heckman(*data, binary)
        assert fit.status == status
        assert np.isnan(fit.estimate).all()
