import numpy as np
import pytest
from matplotlib.colors import to_hex

from fastmc import InputError
from fastmc.results.plots.panels import method_styles
from fastmc.results.results import Results
from tests.results.synthetic import make_run, small_results

FIL_X1 = "method == 'fil' and term == 'x1'"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return small_results(tmp_path_factory.mktemp("run"))


def panel(figure, title):
    return next(axes for axes in figure.axes if axes.get_title() == title)


def test_lines_show_means_with_monte_carlo_intervals(results):
    figure = results.plot("bias", "n")
    line, _, (bars,) = panel(figure, "x1").containers[-1]
    rows = results.summary().query(FIL_X1).groupby("n")
    mcse = rows.bias_mcse.apply(lambda values: np.sqrt((values**2).sum()) / 2)
    np.testing.assert_allclose(line.get_ydata().astype(float), rows.bias.mean())
    np.testing.assert_allclose([np.ptp(bar[:, 1]) for bar in bars.get_segments()], 2 * 1.959964 * mcse)
    assert "Means over mechanism" in figure.get_supxlabel()


def test_a_method_keeps_its_colour(results):
    alone = results.plot_lollipop(
        "coverage", where={"method": "fil", "term": "x1", "n": 50, "mechanism": "mar"}
    )
    together = results.plot_time(where={"term": "x1"})
    point, timed = alone.axes[0].containers[0][0], together.axes[0].containers[-1][0]
    assert point.get_color() == timed.get_color()
    assert point.get_xdata()[0] == results.summary().query(FIL_X1).coverage.iloc[0]
    assert timed.get_xydata()[0] == pytest.approx([2.7, results.summary().query(FIL_X1).rmse.mean()])
    styles = method_styles(["full", "mine", "fil", *"abcdefgh"])
    assert len({style["color"] for style in styles.values()}) == 11
    assert styles["fil"]["color"] == point.get_color()


def test_nested_loop_and_heat_map_show_every_cell(results):
    expected = results.summary().query(FIL_X1).emp_se.to_numpy()
    steps = results.plot_nested_loop("emp_se", {"term": "x1"}).axes[0].patches[-1]
    np.testing.assert_allclose(steps.get_data().values, expected)
    tiles = panel(results.plot_heatmap("emp_se", x="n", where={"term": "x1"}), "fil")
    np.testing.assert_allclose(tiles.images[0].get_array(), expected.reshape(3, 2).T)
    assert [label.get_text() for label in tiles.get_xticklabels()] == ["50", "200", "800"]


def test_zipper_puts_the_misses_on_top(results):
    where = {"n": 800, "mechanism": "mnar", "term": "x1"}
    intervals = panel(results.plot_zipper(where), "fil").collections[0]
    rows = results.estimates(where | {"method": "fil"}).dropna(subset="estimate")
    segments = np.array(intervals.get_segments())
    np.testing.assert_allclose(segments[:, :, 0], rows[["lower", "upper"]] - 1)
    assert segments[:, 0, 1].argsort().tolist() == ((rows.estimate - 1).abs() / rows.se).argsort().tolist()
    black = [to_hex(colour) == "#000000" for colour in intervals.get_colors()]
    assert black == ((rows.lower > 1) | (rows.upper < 1)).tolist()
    assert any(black)


def test_mistakes_are_named(results):
    with pytest.raises(InputError, match="not 18; choose levels of n, mechanism, term"):
        results.plot_zipper()
    with pytest.raises(InputError, match="unknown factor 'size'"):
        results.plot("bias", "size")
    with pytest.raises(InputError, match="'n' is already shown"):
        results.plot("bias", "n", row="n")


def test_zipper_thins_very_many_intervals_evenly(tmp_path):
    results = Results(make_run(tmp_path, {}, ["full"], {"x": 1}, replications=20_000))
    (lines,) = results.plot_zipper().axes[0].collections
    missed = (lines.get_colors()[:, :3] == 0).all(axis=1)
    assert len(missed) == 5000
    assert 1 - missed.mean() == pytest.approx(results.summary().coverage[0], abs=1 / 5000)


@pytest.mark.parametrize("where", [{"term": "x1"}, None])
def test_a_nested_loops_key_lies_within_the_figure(results, where):
    figure = results.plot_nested_loop("emp_se", where)
    figure.draw_without_rendering()
    (key,) = figure.axes[-1].child_axes
    assert 0 < key.bbox.y0 < key.bbox.y1 < figure.axes[-1].bbox.y0
