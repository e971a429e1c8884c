"""Which columns Heckman's default selection equation takes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fastmc
from fastmc.core.batch import Batch
from fastmc.core.columns import Column
from fastmc.methods.exclusion_tests import p_of_exclusion
from fastmc.methods.giveaways import giveaways
from tests.calibration import assert_calibrated, fits

FAMILIES = ["gaussian", "probit"]


def selected(rng, family="gaussian", n=1000, instrument=1.0, cause=0.0, driver=0.0):
    """The intercept of y ~ x is 0.3. w may cause y, and drive its holes; z drives only those."""
    x, z, w, u, e = rng.normal(size=(5, n))
    y = 0.3 + x + (0.6 * u + 0.8 * e + cause * w) / np.hypot(1, cause)
    is_seen = 0.3 + 0.5 * x + instrument * z + driver * w + u > 0
    outcome = np.where(is_seen, y if family == "gaussian" else y > 0, np.nan)
    return pd.DataFrame({"x": x, "y": outcome, "z": z, "w": w}), y


def cluttered(rng, family):
    data, y = selected(rng, family, cause=0.6)
    noise = rng.normal(size=(4, len(y)))
    return data.assign(
        proxy=y + noise[0],
        skewed=np.exp((y + noise[1]) / 2),
        grade=np.array(list("abc"))[np.digitize(y + noise[2], [0, 1])],
        noise=np.where(noise[3] > 0.5, np.nan, rng.exponential(size=len(y))),
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("method", "options"), [("heckman-ml", {"m": None}), ("heckman", {"iterations": 2})])
def test_an_instrument_is_found_among_causes_effects_and_noise(family, method, options):
    rows = fits(
        lambda rng: cluttered(rng, family), "y ~ x", "Intercept", 60, family=family, method=method, **options
    )
    assert_calibrated(rows, 0.3, bias=0.01)


@pytest.mark.parametrize("method", ["heckman-ml", "heckman"])
def test_the_notes_say_what_was_left_out_and_what_is_assumed(method):
    notes = fastmc.fit("y ~ x", cluttered(np.random.default_rng(1), "gaussian"), method=method, seed=1).notes
    for name, words in (
        ("proxy", "bear on"),
        ("grade", "bear on"),
        ("noise", "tell little"),
        ("z", "assumes"),
    ):
        assert any(f"'{name}'" in note and words in note for note in notes)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["heckman-ml", "heckman"])
@pytest.mark.parametrize(
    "design",
    [
        {"instrument": 0, "cause": 1},
        {"instrument": 0, "cause": 1, "driver": 0.5},
        {"cause": 0.25, "driver": 1, "n": 6000},
    ],
)
def test_without_a_safe_exclusion_it_asks_for_one(family, method, design):
    data, _ = selected(np.random.default_rng(1), family, **design)
    try:
        fit = fastmc.fit("y ~ x", data, family, method, seed=1)
    except fastmc.InputError as error:
        assert "'w'" in str(error)  # noqa: PT017
        assert "give selection" in str(error)  # noqa: PT017
    else:  # a large sample may tell the instrument from the common cause
        assert design.get("instrument", 1)
        assert list(fit.selection.index) == ["Intercept", "x", "z"]
    assert fastmc.fit("y ~ x", data, family, method, selection="x + z + w", seed=1).status in (
        "ok",
        "boundary",
    )


@pytest.mark.parametrize("method", ["heckman-ml", "heckman"])
def test_an_offset_is_refused(method):
    data, _ = selected(np.random.default_rng(1))
    with pytest.raises(fastmc.InputError, match="takes no weights, offset"):
        fastmc.fit("y ~ x + offset(w)", data, method=method)


@pytest.mark.parametrize("family", ["poisson", "ordinal"])
def test_counts_and_grades_are_refused(family):
    data, _ = selected(np.random.default_rng(1))
    with pytest.raises(fastmc.InputError, match="imputes normal or binary values"):
        fastmc.fit("y ~ x", data.assign(y=data["y"].clip(0, 3).round()), family, "heckman")


@pytest.mark.parametrize("outcome", ["normal", "skewed", "binary"])
def test_valid_exclusions_are_rejected_no_more_than_by_chance(outcome):
    p_values = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x, z, u, e = rng.normal(size=(4, 500))
        site = rng.integers(0, 3, 500)
        y = x + 0.6 * u + (np.exp(e) - 1.65 if outcome == "skewed" else 0.8 * e)
        seen, further = 0.5 * x + z + 0.4 * site + u > 0, np.c_[z, site == 1, site == 2]
        p_values.append(
            p_of_exclusion(x[:, None], further, 1.0 * (y > 0) if outcome == "binary" else y, seen)
        )
    assert np.mean(np.less(p_values, 0.05)) < 0.05 + 3 * (0.05 * 0.95 / 200) ** 0.5
    assert np.mean(np.less(p_values, 0.5)) > 0.25


@pytest.mark.parametrize("method", ["heckman-ml", "heckman"])
def test_a_study_leaves_out_an_effect_of_the_outcome_or_fails_its_fits(method):
    normal = {"dist": "normal"}
    study = fastmc.Study(
        grid={"instrument": [1, 0]},
        population={
            "n": 1000,
            "x": normal,
            "z": normal,
            "y": normal | {"coef": {"x": 1}},
            "w": normal | {"coef": {"y": 1}},
        },
        missing=[
            {
                "type": "selection",
                "columns": ["y"],
                "intercept": 0.3,
                "coef": {"z": "$instrument"},
                "rho": 0.6,
            }
        ],
        analysis={"formula": "y ~ x"},
        methods={method: {}},
    )
    summary = fastmc.run(study, replications=200, methods=method, workers=1, progress=False).summary()
    aided, unaided = (summary[summary["instrument"] == level] for level in (1, 0))
    assert (aided["n_failed"] <= 1).all()
    assert (aided["bias"].abs() < 0.01 + 3.5 * aided["bias_mcse"]).all()
    assert (aided["coverage"] > 0.95 - 3 * aided["coverage_mcse"]).all()
    assert (unaided["n_failed"] == 200).all()


def test_a_strong_instrument_is_not_taken_for_a_copy_of_the_holes():
    rows = fits(
        lambda rng: selected(rng, instrument=3.5)[0], "y ~ x", "Intercept", 60, method="heckman-ml", m=None
    )
    assert_calibrated(rows, 0.3, bias=0.01)


@pytest.mark.parametrize("start", [0, 3])
def test_instruments_and_noisy_copies_are_told_apart_by_their_shape(start):
    rng = np.random.default_rng(1)
    z, u, e = rng.normal(size=(3, 200, 1000))
    seen = start + 4 * z + u > 0
    instruments = [z, np.exp(z), stats.norm.cdf(z), np.round(3 * z)]
    copies = [seen + e / 4, seen ^ (e > 1.7), (seen ^ (e > 1.7)) + e % 0.1, seen * rng.poisson(2.5, e.shape)]
    values = np.stack([e, *instruments, *copies], axis=1)
    observed = np.ones(values.shape, bool)
    observed[:, 0] = seen
    batch = Batch(tuple(map(Column, "yabcdefgh")), values, observed)
    marked = [giveaways(batch[r : r + 1], range(1, 9), 0) for r in range(len(batch))]
    shares = np.mean([[j in own for j in range(1, 9)] for own in marked], axis=0)
    assert (shares[:4] < 0.1).all(), shares
    assert (shares[4:] > 0.98).all(), shares
