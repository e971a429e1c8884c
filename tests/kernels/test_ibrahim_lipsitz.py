from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc_kernels import BOUNDARY, OK, SEPARATED, SINGULAR, TOO_FEW_ROWS, em_step, fit_ibrahim_lipsitz
from tests.kernels.samples import EXPECTED, MECHANISMS, mnar_sample, read, selection_sample
from tests.reference import ibrahim_lipsitz as reference
from tests.reference.derivatives import information, standard_errors
from tests.reference.regression import is_separated

BOTH = pytest.mark.parametrize("firth", [False, True])
HARD_CELLS = pytest.mark.parametrize(("n", "prop"), [(50, 0.1), (50, 0.4), (200, 0.3)])


def plain_em(data, theta, firth, steps):
    for _ in range(steps):
        step = em_step(*data, theta, firth)
        if step.status != OK or np.abs(step.theta - theta).max() < 1e-7:
            break
        theta = step.theta
    return theta


def samples(n, prop, count):
    rng = np.random.default_rng(1)
    drawn = (mnar_sample(rng, n, prop, MECHANISMS[i % 4]) for i in range(count))
    return [data for data in drawn if not data[3].all()]


@BOTH
def test_agrees_with_r(firth):
    x, y = read("mnar_binary.csv")
    fit = fit_ibrahim_lipsitz(x, x, y, ~np.isnan(y), firth)
    expected = EXPECTED["mnar_binary.csv"]["fil" if firth else "il"]
    assert fit.status == OK
    assert_allclose(fit[:2], [expected["estimate"], expected["se"]], rtol=0, atol=1e-5)
    assert_allclose(fit[2:4], list(expected["missingness"].values()), rtol=0, atol=1e-5)


@BOTH
def test_agrees_with_the_definition_when_z_is_not_x(firth):
    rng, model = np.random.default_rng(2), "firth" if firth else "logit"
    data, start = selection_sample(rng, 301, 0.3, True), rng.normal(size=8)
    assert_allclose(em_step(*data, start, firth).theta, reference.em_step(model, *data, start), atol=1e-6)
    fit, loglik = fit_ibrahim_lipsitz(*data, firth), partial(reference.loglik, *data)
    theta = np.r_[fit.estimate, fit.missingness]
    assert_allclose(reference.em_step(model, *data, theta), theta, atol=1e-8)
    assert_allclose(np.r_[fit.se, fit.missingness_se], standard_errors(information(loglik, theta)), 1e-5)
    assert fit.loglik == pytest.approx(loglik(theta))


@HARD_CELLS
def test_fil_lands_where_plain_em_does(n, prop):
    elsewhere = 0
    for data in samples(n, prop, 200):
        fit = fit_ibrahim_lipsitz(*data, True)
        assert fit.status in (OK, BOUNDARY)
        limit = plain_em(data, reference.start(*data), True, 5000)
        elsewhere += np.abs(limit - np.r_[fit.estimate, fit.missingness]).max() > 1e-3
    assert elsewhere <= 2


@HARD_CELLS
def test_il_is_as_high_as_plain_em_from_three_starts(n, prop):
    compared = 0
    for data in (drawn := samples(n, prop, 10_000 // n)):
        x, _, y, observed = data
        fit = fit_ibrahim_lipsitz(*data, False)
        if fit.status == SEPARATED:  # only if the observed outcomes are
            assert is_separated(x[observed], y[observed])
            continue
        ends = [plain_em(data, reference.start(*data, start), False, 300) for start in (0, -3, 3)]
        assert fit.loglik > max(reference.loglik(*data, end) for end in ends) - 1e-6
        compared += 1
    assert compared > 0.75 * len(drawn)


@BOTH
def test_units_and_offsets_do_not_matter(firth):
    x, y = read("mnar_binary.csv")
    units = np.array([1, 1e-6, 1, 1e9])
    plain, moved = (
        fit_ibrahim_lipsitz(d, d, y, ~np.isnan(y), firth) for d in (x, x * units + [0, 0, 1.7e9, 0])
    )
    assert_allclose((moved[:2] * units)[:, 1:], np.array(plain[:2])[:, 1:], 1e-5)


@BOTH
def test_degenerate_data_get_a_status(firth):
    x, z, y, observed = samples(50, 0.4, 1)[0]
    for data, status in [
        ((x, z, y, observed | True), TOO_FEW_ROWS),
        ((x, z, y, observed & False), TOO_FEW_ROWS),
        ((x[:0], z[:0], y[:0], observed[:0]), TOO_FEW_ROWS),
        ((x, np.c_[z, z[:, 1]], y, observed), SINGULAR),
        ((np.c_[x, ~observed], z, y, observed), SINGULAR),
    ]:
        fit = fit_ibrahim_lipsitz(*data, firth)
        assert fit.status == status
        assert np.isnan(fit.estimate).all()
