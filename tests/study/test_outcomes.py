"""Survival times, ordinal, count, t, mixture, derived and hidden columns follow their description."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import fastmc
from fastmc.core.frames import to_frame
from fastmc.engine.replications import make_data
from fastmc.engine.streams import Streams
from fastmc_kernels import Kind
from tests.studies import assert_same_rows, first_replication, one_cell

N = 50_000
SHARE_ERROR = 4.5 * 0.5 / np.sqrt(N)
NORMAL = {"dist": "normal"}
ANY_ANALYSIS = {"formula": "x ~ 1", "truth": "complete-data"}


def scenario_of(missing=(), n=N, **columns):
    return one_cell({"n": n, "x": NORMAL, **columns}, missing, ANY_ANALYSIS).scenario({})


def generate(missing=(), **columns):
    return to_frame(make_data(scenario_of(missing, **columns), Streams(1, {}), 0, {}), 0)


def follows(values, law):
    return stats.kstest(values, law.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("entry", "cumulative"),
    [
        ({"dist": "exponential"}, lambda t: t),
        ({"dist": "weibull", "shape": 0.6}, lambda t: t**0.6),
        ({"dist": "gompertz", "shape": 0.4}, lambda t: np.expm1(0.4 * t) / 0.4),
        ({"dist": "gompertz", "shape": 0}, lambda t: t),
    ],
)
def test_the_cumulative_hazard_at_the_event_is_exponential(entry, cumulative):
    data = generate(t=entry | {"rate": 0.2, "coef": {"x": 0.7}})
    assert (data.status == 1).all()
    assert follows(0.2 * cumulative(data.t) * np.exp(0.7 * data.x), stats.expon)


def test_censoring_by_a_rate_and_a_time():
    data = generate(
        t={"dist": "exponential", "rate": 0.3, "status": "d", "censoring": {"rate": 0.1, "time": 4}}
    )
    assert (data.t == 4).mean() == pytest.approx(np.exp(-1.6), abs=SHARE_ERROR)
    assert data.t.max() == 4
    assert not data.d[data.t == 4].any()
    assert data.d.mean() == pytest.approx(0.75 * (1 - np.exp(-1.6)), abs=SHARE_ERROR)


def test_a_falling_gompertz_hazard_leaves_some_without_the_event():
    data = generate(t={"dist": "gompertz", "rate": 0.5, "shape": -1, "censoring": {"time": 100}})
    assert (data.status == 0).mean() == pytest.approx(np.exp(-0.5), abs=SHARE_ERROR)


@pytest.mark.parametrize("censoring", [{"share": 0.05}, {"share": 0.9}, {"share": 0.5, "time": 6}])
def test_a_target_share_is_met(censoring):
    entry = {"dist": "weibull", "rate": 0.2, "shape": 1.5, "coef": {"x": 1, "g": 1}, "censoring": censoring}
    data = generate(g={"dist": "strata", "levels": [0, 1], "counts": [N - 9000, 9000]}, t=entry)
    assert (data.status == 0).mean() == pytest.approx(censoring["share"], abs=SHARE_ERROR)


def test_the_solved_rate_is_that_of_the_population():
    entry = {"dist": "exponential", "rate": 3, "censoring": {"share": 0.25}}
    notes = {scenario_of(n=n, t=entry).population.notes for n in (20, 500)}
    assert len(notes) == 1
    assert float(notes.pop()[0].split("rate ")[1].split(",")[0]) == pytest.approx(1, rel=0.01)


def test_competing_causes_have_their_cumulative_incidences():
    causes = [{"dist": "weibull", "rate": 0.2, "shape": 0.6}, {"dist": "exponential", "rate": 0.3}]
    entry = {"dist": "competing-risks", "causes": causes, "censoring": {"rate": 0.1, "time": 5}}
    data = generate(t=entry)
    for cause, hazard in enumerate([lambda t: 0.12 * t**-0.4, lambda t: 0.3], 1):
        for end in (1, 5):
            share = integrate.quad(lambda t, h=hazard: h(t) * np.exp(-0.2 * t**0.6 - 0.4 * t), 0, end)[0]
            assert ((data.status == cause) & (data.t <= end)).mean() == pytest.approx(share, abs=SHARE_ERROR)
    status = scenario_of(t=entry).population.columns[-1]
    assert (status.labels, status.coded) == ((0, 1, 2), False)


def test_ordinal():
    entry = {"dist": "ordinal", "cuts": [-1, 0.5], "coef": {"x > 0": 1}, "levels": ["low", "mid", "high"]}
    data = generate(y=entry)
    assert data.y.cat.ordered
    for level, cut in (("low", -1), ("mid", 0.5)):
        shares = (data.y <= level).groupby(data.x > 0).mean()
        assert shares.tolist() == pytest.approx(special.expit([cut, cut - 1]), abs=1.5 * SHARE_ERROR)


@pytest.mark.parametrize(
    ("entry", "law"),
    [
        ({"dist": "poisson"}, stats.poisson),
        ({"dist": "negative-binomial", "size": 1.5}, lambda mean: stats.nbinom(1.5, 1.5 / (1.5 + mean))),
    ],
)
def test_counts_with_an_offset(entry, law):
    data = generate(e={"expression": "1 + 2 * (x > 0)"}, y=entry | {"mean": 2, "offset": "log(e)"})
    for exposure, counts in data.groupby("e").y:
        shares = [(counts <= k).mean() for k in range(12)]
        assert shares == pytest.approx(law(2 * exposure).cdf(range(12)), abs=1.5 * SHARE_ERROR)


@pytest.mark.parametrize(
    ("more", "scale"), [({"df": 1}, 1), ({"df": 3, "scale": 2}, 2), ({"df": 4, "sd": 2}, 2 / 2**0.5)]
)
def test_t(more, scale):
    data = generate(y={"dist": "t", "coef": {"x": 1}, **more})
    assert follows(data.y - data.x, stats.t(more["df"], scale=scale))


def test_mixtures():
    humps = [NORMAL | {"mean": -2, "sd": 0.5}, {"dist": "uniform", "high": 3}]
    zeros = [{"expression": 0}, {"dist": "poisson", "mean": 3}]
    columns = {
        "y": {"dist": "mixture", "p": [0.3, 0.7], "components": humps},
        "k": {"dist": "mixture", "components": zeros},
    }
    data = generate(**columns)
    assert follows(
        0.3 * stats.norm(-2, 0.5).cdf(data.y) + 0.7 * stats.uniform(0, 3).cdf(data.y), stats.uniform
    )
    assert (data.k == 0).mean() == pytest.approx(0.5 + 0.5 * np.exp(-3), abs=SHARE_ERROR)
    assert [c.kind for c in scenario_of(**columns).population.columns[1:]] == [Kind.CONTINUOUS, Kind.COUNT]


def test_an_expression_has_its_values_and_its_kind():
    kinds = {
        Kind.BINARY: ["x > 0", "1 - b", "b * (x > 0)", "g[u]"],
        Kind.COUNT: ["k + b", "k^2", "abs(k - 3)", "2 * b"],
        Kind.CONTINUOUS: ["x^2", "k - b", "k / 2", "b * x", "sqrt(k)"],
    }
    columns = {
        "b": {"dist": "bernoulli"},
        "k": {"dist": "poisson"},
        "g": {"dist": "categorical", "levels": ["u", "v"]},
    }
    for kind, texts in kinds.items():
        for text in texts:
            assert scenario_of(**columns, e={"expression": text}).population.columns[-1].kind == kind, text
    data = generate(**columns, e={"expression": "x^2 + k / (1 + b)"})
    np.testing.assert_allclose(data.e, data.x**2 + data.k / (1 + data.b))


def test_a_number_of_columns_with_holes_in_all():
    block = {"dist": "correlated-normal", "columns": 3, "correlation": 0.5}
    data = generate({"type": "cellwise", "prop": 0.2}, h=NORMAL | {"hidden": True}, z=block)
    assert list(data) == ["x", "z1", "z2", "z3"]
    assert data.isna().sum(axis=1).value_counts(normalize=True).sort_index().tolist() == pytest.approx(
        stats.binom(4, 0.2).pmf(range(5)), abs=SHARE_ERROR
    )


def test_cellwise_holes_in_a_table():
    table = pd.DataFrame({"a": np.arange(N), "b": "text", "c": 1.0})
    holes = fastmc.ampute(table, prop=0.3, cellwise=True, seed=1).isna()
    assert [*holes.mean(), holes.all(axis=1).mean()] == pytest.approx([0.3, 0.3, 0.3, 0.027], abs=SHARE_ERROR)
    assert fastmc.ampute(table, "b", 0.3, cellwise=True).isna().any().tolist() == [False, True, False]
    with pytest.raises(fastmc.InputError, match="no weights"):
        fastmc.ampute(table, weights={"a": 1}, cellwise=True)


def test_steps_and_a_stated_intercept_in_a_table():
    table = pd.DataFrame({"a b": np.arange(N) % 3, "y": "text"})
    for options, expected in (
        ({"by": "a b", "breaks": [1], "prop": [0.1, 0.9]}, [0.1, 0.9, 0.9]),
        ({"by": "(`a b` - 1)^2", "breaks": [0.5], "prop": (0, 0.4)}, [0.4, 0, 0.4]),
        ({"intercept": -1, "coef": {"`a b`^2": 0.5}}, special.expit([-1, -0.5, 1])),
        ({"intercept": 0}, [0.5] * 3),
    ):
        holes = fastmc.ampute(table, "y", seed=1, **options).isna()
        assert not holes["a b"].any()
        assert holes.y.groupby(table["a b"]).mean().tolist() == pytest.approx(expected, abs=2 * SHARE_ERROR)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "x"}, "needs breaks and prop"),
        ({"by": "x", "breaks": [0], "prop": 0.5}, "prop: must be a list"),
        ({"by": "x", "breaks": [0], "prop": [0, 1], "shape": "mid"}, "takes no shape"),
        ({"by": "w", "breaks": [0], "prop": [0, 1]}, "unknown column 'w'"),
        ({"by": "y", "breaks": [0], "prop": [0, 1]}, "must have no missing values"),
        ({"coef": {"x": 1}}, "needs intercept"),
        ({"intercept": 0, "prop": 0.5}, "takes no prop"),
        ({"intercept": 0, "columns": None}, "name the columns"),
        ({"intercept": 0, "coef": {"log(x)": 1}}, "not finite"),
    ],
)
def test_mistakes_in_a_table(options, words):
    table = pd.DataFrame({"x": [-1.0, 1, 2], "y": [1, np.nan, 3]})
    with pytest.raises(fastmc.InputError, match=words):
        fastmc.ampute(table, **{"columns": "y"} | options)


def test_a_derived_column_may_share_the_holes_of_its_inputs():
    columns = {
        "z": NORMAL,
        "xz": {"expression": "x * z", "same_holes": True},
        "square": {"expression": "xz^2", "same_holes": True},
        "kept": {"expression": "x + z"},
        "twice": {"expression": "2 * kept", "same_holes": True},
    }
    missing = {"type": "cellwise", "prop": 0.2, "columns": ["x", "z"]}
    holes = generate(missing, **columns).isna()
    assert (holes.xz == holes.x | holes.z).all()
    assert (holes.square == holes.xz).all()
    assert not holes[["kept", "twice"]].any(axis=None)
    assert scenario_of(missing, **columns).setting.incomplete == {0, 1, 2, 3}
    holes = generate({"type": "cellwise", "prop": 0.2}, **columns).isna()
    assert (holes.twice == holes.kept).all()
    assert holes.twice.mean() == pytest.approx(0.2, abs=SHARE_ERROR)


def test_steps_begin_at_their_breaks():
    steps = {"type": "steps", "columns": ["x"], "by": "2 * k", "breaks": [2, 4], "prop": [0.1, 0.9, 0]}
    data = generate(steps, k={"dist": "poisson"})
    shares = data.x.isna().groupby(data.k.clip(upper=2)).mean()
    assert shares.tolist() == pytest.approx([0.1, 0.9, 0], abs=SHARE_ERROR)


def test_a_stated_intercept():
    missing = {"columns": ["x"], "intercept": -1, "coef": {"k^2": 0.5}}
    data = generate(missing, k={"dist": "strata", "levels": [0, 2], "counts": [N // 2] * 2})
    shares = data.x.isna().groupby(data.k).mean()
    assert shares.tolist() == pytest.approx(special.expit([-1, 1]), abs=1.5 * SHARE_ERROR)


def kang_schafer(hidden, **more):
    population = {
        "n": 200,
        "z": {"dist": "correlated-normal", "columns": 4, "correlation": 0, "hidden": hidden},
        "x1": {"expression": "exp(z1 / 2)"},
        "y": NORMAL | {"intercept": 210, "coef": {"z1": 27.4, "z2": 13.7, "z3": 13.7, "z4": 13.7}},
    }
    missing = {"columns": ["y"], "intercept": 0, "coef": {"z1": 1, "z2": -0.5, "z3": 0.25, "z4": 0.1}}
    more = {"analysis": {"formula": "y ~ 1"}, "methods": {"listwise": {}}, "missing": missing} | more
    return one_cell(population, replications=400, **more)


def test_hidden_columns_drive_the_data_and_move_no_number(tmp_path):
    results = fastmc.run(kang_schafer(True))
    assert_same_rows(results, fastmc.run(kang_schafer(False)))
    # By Stein's lemma, the respondents' mean of z is its weight times the mean slope of expit, over a half.
    slope = stats.norm(0, 1.3225**0.5).expect(lambda s: special.expit(s) * special.expit(-s))
    listwise = results.summary().iloc[1]
    assert listwise.truth == 210
    assert listwise.bias == pytest.approx(-2 * slope * (27.4 - 13.7 * 0.15), abs=4 * listwise.bias_mcse)
    replay = first_replication(kang_schafer(["z1", "z3"]), tmp_path)
    assert list(replay.complete) == list(replay.incomplete) == ["z2", "z4", "x1", "y"]


@pytest.mark.parametrize(
    "part",
    [
        {"analysis": {"formula": "y ~ I(z1^2)"}},
        {"methods": {"mice": {"auxiliary": ["z1"]}}},
        {"missing": {"columns": ["z1"], "prop": 0.1}},
    ],
)
def test_naming_a_hidden_column_is_refused(part):
    with pytest.raises(fastmc.InputError, match="column 'z1' is hidden"):
        kang_schafer(True, **part)


EXPONENTIAL = {"dist": "exponential"}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (EXPONENTIAL | {"censoring": {"share": 0.1, "time": 1}}, "0.36. of the rows have no event"),
        (EXPONENTIAL | {"censoring": {"share": 0.1, "rate": 1}}, "either rate or share"),
        (EXPONENTIAL | {"censoring": {"at": 1}}, "unknown key 'at'"),
        (EXPONENTIAL | {"status": "x"}, "'x' exists already"),
        ({"dist": "gompertz", "shape": -1}, "needs censoring"),
        ({"dist": "competing-risks", "causes": [NORMAL]}, r"causes\[0\]: .* weibull"),
        ({"dist": "competing-risks", "causes": [EXPONENTIAL | {"censoring": {}}]}, "beside causes"),
        ({"dist": "ordinal", "cuts": [1, 0]}, "must rise"),
        ({"dist": "ordinal", "cuts": [0], "levels": [1, 2, 3]}, "need 2 cuts"),
        ({"dist": "t", "df": 2, "sd": 1}, "no sd"),
        ({"dist": "mixture", "components": [NORMAL, EXPONENTIAL]}, "one column of numbers"),
        ({"expression": "y + 1"}, "columns above it"),
        (NORMAL | {"hidden": ["x"]}, "hidden: unknown column 'x'"),
    ],
)
def test_mistakes(entry, words):
    with pytest.raises(fastmc.InputError, match=f"population.y: .*{words}"):
        scenario_of(y=entry)
