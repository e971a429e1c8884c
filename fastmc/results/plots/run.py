"""The figures of a stored run."""

from typing import TYPE_CHECKING

from fastmc.core.measure_names import factor_column
from fastmc.results.measures.run import MeasuredRun
from fastmc.results.measures.slicing import Names, Where, defined, select

# Matplotlib is slow to load, so the methods that need it import it.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fastmc.results.plots.charts import Chart


class PlottedRun(MeasuredRun):
    """The tables and figures of `Results`."""

    def plot(
        self, measure: str, x: str | None = None, row: Names = None, col: Names = None, where: Where = None
    ) -> "Figure":
        """A measure against the factor `x`, by method, in panels by `row` and `col`; the rest is averaged."""
        return self._chart(measure, where).lines(x, row, col)

    def plot_lollipop(
        self, measure: str, row: Names = None, col: Names = None, where: Where = None
    ) -> "Figure":
        """Each method's distance from the ideal value, in panels by `row` and `col`."""
        return self._chart(measure, where).lollipop(row, col)

    def plot_nested_loop(self, measure: str, where: Where = None) -> "Figure":
        """Every cell in grid order, with the factors' levels drawn beneath."""
        return self._chart(measure, where).nested_loop()

    def plot_heatmap(self, measure: str, x: Names = None, y: Names = None, where: Where = None) -> "Figure":
        """A tile for each combination of the factors `x` and `y`, in a panel per method and term."""
        return self._chart(measure, where).heatmap(x, y)

    def plot_time(self, measure: str = "rmse", where: Where = None) -> "Figure":
        """Accuracy against time per replication, both averaged over cells."""
        timings = self.timings().rename(columns={factor: factor_column(factor) for factor in self.factors})
        return self._chart(measure, where).against_time(timings)

    def plot_zipper(self, where: Where = None) -> "Figure":
        """Each replication's interval, for the few cells and terms that `where` picks."""
        from fastmc.results.plots.panels import method_styles
        from fastmc.results.plots.zipper import zipper

        chosen = defined(select(self.summary(), where), "coverage")
        cells = self._stored_cells({**(where or {}), "term": chosen["term"].unique().tolist()})
        return zipper(chosen, cells, method_styles(self.methods))

    def _chart(self, measure: str, where: Where) -> "Chart":
        from fastmc.results.plots.charts import Chart
        from fastmc.results.plots.panels import method_styles

        return Chart(self.summary(), method_styles(self.methods), measure, where)
