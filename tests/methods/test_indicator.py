"""Missing indicators, against designs built by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmc
import fastmc_kernels as kernels
from tests.calibration import assert_study_calibrated
from tests.kernels.samples import DATA

TABLE = pd.read_csv(DATA / "outcomes.csv")
LOST = np.arange(len(TABLE)) % 5 == 0
MARKED = TABLE.assign(x1=TABLE["x1"].mask(LOST, TABLE["x1"][~LOST].mean()), mark=1.0 * LOST)


def assert_same_terms(fit, wider):
    terms = fit.table.index
    assert_allclose(fit.table, wider.table.loc[terms], rtol=1e-7)
    assert_allclose(fit.cov, wider.cov.loc[terms, terms], rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "marks", "options"),
    [
        ("y ~ x1 + g", "mark", {}),
        ("y ~ x1 * x2", "mark + mark:x2", {}),
        ("y ~ x1 + I(x1^2)", "mark", {"weights": "w", "cluster": "site"}),
        ("Surv(time, event) ~ x1 + g", "mark", {}),
        ("grade ~ x1 + x2", "mark", {"family": "ordinal"}),
    ],
)
def test_a_number_takes_its_mean(formula, marks, options):
    fit = fastmc.fit(formula, TABLE.assign(x1=TABLE["x1"].mask(LOST)), method="indicator", **options)
    assert_same_terms(fit, fastmc.fit(f"{formula} + {marks}", MARKED, **options))
    assert any("known to be biased" in note for note in fit.notes)


def test_a_factor_gains_a_level_and_rows_without_the_outcome_go():
    data = TABLE.assign(y=TABLE["y"].mask(TABLE.index < 20))
    fit = fastmc.fit("y ~ x1 + g", data.assign(g=data["g"].mask(LOST)), method="indicator")
    assert_same_terms(fit, fastmc.fit("y ~ x1 + g", data.assign(g=data["g"].mask(LOST, "unknown"))))
    assert fit.n_dropped == 20


def test_columns_that_are_missing_together_share_an_indicator():
    x = TABLE[["x1", "w", "x2"]].mask(LOST[:, None] & np.array([True, True, False]))
    made = kernels.indicator_design(np.array(x, order="C"))
    assert_array_equal(made.marked, [0])
    assert_allclose(made.design, x.fillna(x.mean()).assign(mark=1.0 * LOST))
    fit = fastmc.fit("y ~ x1 + w", x.assign(y=TABLE["y"]), method="indicator")
    assert_same_terms(fit, fastmc.fit("y ~ x1 + w + mark", MARKED.assign(w=made.design[:, 1])))


def test_a_randomised_effect_is_unbiased_whatever_hides_the_baseline():
    assert_study_calibrated(
        {
            "n": 60,
            "arm": {"dist": "bernoulli", "p": 0.5},
            "x": {"dist": "normal"},
            "y": {"dist": "normal", "coef": {"arm": 0.5, "x": 1}},
        },
        [{"columns": ["x"], "prop": 0.05, "weights": {"x": 2}}],  # some replications have no hole
        {"formula": "y ~ arm + x"},
        {"indicator": {}},
        terms=["arm"],
    )
