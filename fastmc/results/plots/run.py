"""The figures of a stored run."""

from typing import TYPE_CHECKING, Any

from fastmc.core.measure_names import TYPE_1_ERROR, factor_column
from fastmc.results.measures.design import nominal_levels
from fastmc.results.measures.labels import GivenLabels
from fastmc.results.measures.run import MeasuredRun
from fastmc.results.measures.slicing import Names, Where, defined, is_null, select

# Matplotlib is slow to load, so the methods that need it import it.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from fastmc.results.plots.charts import Chart


class PlottedRun(MeasuredRun):
    """The tables and figures of `Results`."""

    def plot(
        self,
        measure: str,
        x: str | None = None,
        row: Names = None,
        col: Names = None,
        where: Where = None,
        *,
        labels: GivenLabels = None,
        ax: Any = None,
    ) -> "Figure":
        """A measure against a factor, with a line for each method. Factors that are not shown are averaged.

        Args:
            measure: A measure of `summary`, or `abs_bias` or `type_1_error`.
            x: The factor along the axis; by default the first.
            row, col: The factors that make the panels. Terms get their own if either is free.
            where, labels: As for `summary`.
            ax: Matplotlib axes to draw in, or as many as there are panels. Their figure is returned.

        Examples:
            >>> results.plot("coverage", x="n", row="mechanism").savefig("coverage.pdf")
        """
        return self.chart(measure, where, labels, ax).lines(x, row, col)

    def plot_lollipop(
        self,
        measure: str,
        row: Names = None,
        col: Names = None,
        where: Where = None,
        *,
        labels: GivenLabels = None,
        ax: Any = None,
    ) -> "Figure":
        """Each method's distance from the ideal value.

        Args:
            measure, row, col, where, labels, ax: As for `plot`. By default a few cells get a panel each.

        Examples:
            >>> results.plot_lollipop("bias", row="n", where={"term": "x1"})
        """
        return self.chart(measure, where, labels, ax).lollipop(row, col)

    def plot_nested_loop(
        self, measure: str, where: Where = None, *, labels: GivenLabels = None, ax: Any = None
    ) -> "Figure":
        """Every cell in grid order, with the factors' levels drawn beneath.

        Args:
            measure, where, labels, ax: As for `plot`. Each term has a panel.

        Examples:
            >>> results.plot_nested_loop("emp_se", where={"term": "x1"})
        """
        return self.chart(measure, where, labels, ax).nested_loop()

    def plot_heatmap(
        self,
        measure: str,
        x: Names = None,
        y: Names = None,
        where: Where = None,
        *,
        labels: GivenLabels = None,
        ax: Any = None,
    ) -> "Figure":
        """A tile for each combination of levels, in a panel per term and method.

        Args:
            x, y: The factors across and down; by default all, half each way.
            measure, where, labels, ax: As for `plot`.

        Examples:
            >>> results.plot_heatmap("coverage", x="n", y="mechanism")
        """
        return self.chart(measure, where, labels, ax).heatmap(x, y)

    def plot_time(
        self, measure: str = "rmse", where: Where = None, *, labels: GivenLabels = None, ax: Any = None
    ) -> "Figure":
        """Accuracy against time per replication, both averaged over cells.

        Args:
            measure, where, labels, ax: As for `plot`. Each term has a panel.

        Examples:
            >>> results.plot_time("rmse", where={"n": 200})
        """
        timings = self.timings().rename(columns={factor: factor_column(factor) for factor in self.factors})
        return self.chart(measure, where, labels, ax).against_time(timings)

    def plot_zipper(self, where: Where = None, *, labels: GivenLabels = None, ax: Any = None) -> "Figure":
        """Each replication's interval, with those that miss the truth on top.

        Args:
            where: It must leave at most six combinations of cell and term.
            labels, ax: As for `plot`. Each of those has a panel for each method.

        Examples:
            >>> results.plot_zipper({"n": 200, "mechanism": "mar", "term": "x1"})
        """
        from fastmc.results.plots.panels import method_styles
        from fastmc.results.plots.zipper import zipper

        chosen = defined(select(self.summary(), where), "coverage")
        cells = self._stored_cells({**(where or {}), "term": chosen["term"].unique().tolist()})
        return zipper(chosen, cells, method_styles(self.methods), self.labelled(labels), ax)

    def chart(self, measure: str, where: Where, labels: GivenLabels, ax: Any = None) -> "Chart":
        """What the plots of a measure are drawn from."""
        from fastmc.results.plots.charts import Chart
        from fastmc.results.plots.panels import method_styles

        rows = select(self.summary(), where)
        if measure == "power" and is_null(rows).all():
            measure = TYPE_1_ERROR
        rows, chosen = (
            defined(rows, measure),
            [*(name for name in self.kept if name not in ("method", "term")), *(where or ())],
        )
        levels = nominal_levels(self.record["study"], rows)
        return Chart(rows, method_styles(self.methods), measure, self.labelled(labels), levels, chosen, ax)
