"""Plots of a summary. `Results` documents their arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from matplotlib.ticker import LogFormatter, NullFormatter
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from fastmc.core.measure_names import SIGNED, TYPE_1_ERROR, Z_95, describe, own_measures
from fastmc.errors import InputError
from fastmc.results.measures.labels import Labels
from fastmc.results.measures.slicing import (
    Names,
    average,
    cell_numbers,
    dimension,
    factors_of,
    group_numbers,
    is_null,
    varying,
)
from fastmc.results.plots.panels import GREY, Panels, Styles, finite, has_labels, level_labels, plain

MAX_LOLLIPOP_ROWS = 8
MAX_TICKS = 40
KEY_INCHES = 0.45
MAX_ANNOTATED = 48


class Chart:
    """The chosen rows of a summary, and the means of one measure that a plot draws from them."""

    def __init__(
        self,
        rows: pd.DataFrame,
        styles: Styles,
        measure: str,
        labels: Labels,
        levels: list[float],
        chosen: list[str],
        ax: Any,
    ) -> None:
        """`levels` are the nominal ones of the rows' intervals. `chosen` names what `where` named."""
        self.measure, self.labels, self.ax = measure, labels, ax
        self.label, self.ideal = labels.measure(measure), describe(measure, own_measures(rows.columns)).ideal
        self.ideals = [] if self.ideal is None else [self.ideal]
        self.has_nulls = measure == "power" and is_null(rows).any()
        if measure in ("coverage", "be_coverage"):
            self.ideal, self.ideals = levels[-1], levels
        elif measure == TYPE_1_ERROR or self.has_nulls:
            self.ideals = [1 - level for level in levels]
            self.ideal = None if self.has_nulls else self.ideals[-1]
        self._named, self.rows = rows, labels.on_rows(rows)
        self.chosen = list(dict.fromkeys(self._columns(chosen)))
        used = set(rows["method"].unique())
        self.styles = {labels.level("method", name): style for name, style in styles.items() if name in used}
        self.factors = varying(self.rows, factors_of(self.rows))
        self.shown, self.shows_nulls = list[str](), False  # of the latest plot

    def lines(self, x: str | None, row: Names = None, col: Names = None) -> Figure:
        across = self._columns(x)[:1] or self.factors[:1] or ["term"]
        down, along = self._facets(row, col, across)
        means = self._means(down, along, across)
        ordinal = pd.api.types.is_numeric_dtype(means[across[0]])
        if ordinal:
            means = means.sort_values(across[0], kind="stable")
        places, ticks = group_numbers(means, across), level_labels(means, across, named=False)
        size = (max(2.4, min(0.45 * len(ticks), 8)), 2.4)
        panels = Panels(means, down, along, size, sharey=_sharing(means, down, along), ax=self.ax)
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        for axes, rows in panels:
            methods = rows["method"].to_numpy()
            for index, (method, style) in enumerate(self.styles.items()):
                own = rows[methods == method]
                dodge = 0.4 * ((index + 0.5) / len(self.styles) - 0.5)
                self._points(axes, places[own.index] + dodge, own, style, "-" if ordinal else "")
            axes.set_xticks(*_thinned(ticks), **(slant if sum(map(len, ticks)) > 22 else {}))
            axes.set_xlim(-0.5, len(ticks) - 0.5)
            self._value_axis(axes, means)
        return panels.finish(across[0], self.label, self._caption(means), self.styles)

    def lollipop(self, row: Names = None, col: Names = None) -> Figure:
        if row is None and col is None and cell_numbers(self.rows).nunique() <= MAX_LOLLIPOP_ROWS:
            row, col = self.factors, "term"
        down, along = self._facets(row, col)
        means, methods = self._means(down, along), list(self.styles)
        size, origin = (2.4, 0.22 * len(methods) + 0.3), self.ideal or 0
        panels = Panels(means, down, along, size, sharex=_sharing(means, down, along), ax=self.ax)
        for axes, rows in panels:
            for ideal in self.ideals or [origin]:
                axes.axvline(ideal, color=GREY, linestyle="--", linewidth=0.8)
            for method, value, mcse in rows[["method", "mean_value", "mean_mcse"]].itertuples(index=False):
                place, style = methods.index(method), self.styles[method]
                axes.plot([origin, value], [place, place], color=style["color"], linewidth=2.5, alpha=0.3)
                axes.errorbar(value, place, xerr=Z_95 * mcse, markersize=5, capsize=3, linewidth=1, **style)
            axes.set_yticks(range(len(methods)), map(plain, methods))
            axes.set_ylim(len(methods) - 0.4, -0.6)
            axes.locator_params("x", nbins=4)
        return panels.finish(self.label, "", self._caption(means))

    def nested_loop(self) -> Figure:
        means = self._means(["term"], self.factors)
        places = group_numbers(means, self.factors)
        edges = np.arange(places.max() + 2)
        size = (8, 1.9 + KEY_INCHES * len(self.factors) / means["term"].nunique())
        panels = Panels(means, ["term"], [], size, sharey=_sharing(means, ["term"], []), ax=self.ax)
        for axes, rows in panels:
            for method, own in rows.groupby("method", sort=False):
                steps = np.full(len(edges) - 1, np.nan)
                steps[places[own.index]] = own["mean_value"]
                colour = self.styles[method]["color"]
                _stairs(axes, steps, edges, edgecolor=colour, linewidth=0.9)
                if len(steps) <= MAX_TICKS:
                    axes.plot(edges[:-1] + 0.5, steps, ls="", markersize=4, **self.styles[method])
            axes.set(xticks=[], xlim=edges[[0, -1]])
            self._value_axis(axes, means)
        cells, bottom = means[~places.duplicated()], panels.axes[-1, 0]
        if self.factors:
            # Its height is in inches, so that the layout can make room for it whatever the panel's.
            inches = panels.figure.dpi_scale_trans + ScaledTranslation(0, 0, bottom.transAxes)
            below, height = (
                blended_transform_factory(bottom.transAxes, inches),
                KEY_INCHES * len(self.factors),
            )
            key = bottom.inset_axes((0, -height - 0.05, 1, height), transform=below, xlim=edges[[0, -1]])
            key.set_axis_off()
            key.set_ylim(-len(self.factors), 0)
            for depth, factor in enumerate(self.factors, 1):
                level = group_numbers(cells, [factor])
                _stairs(key, 0.45 * level.to_numpy() / level.max() - depth + 0.03, edges, edgecolor=GREY)
                levels = ", ".join(level_labels(cells, [factor], named=False))
                key.text(0, 0.58 - depth, f"{plain(factor)}: {levels}"[:130], size=8)
        return panels.finish("", self.label, self._caption(means, bars=False), self.styles)

    def heatmap(self, x: Names = None, y: Names = None) -> Figure:
        across, down = self._columns(x), self._columns(y)
        rest = [factor for factor in self.factors if factor not in across + down]
        if y is None:
            down = rest if x is not None else rest[: (len(rest) + 1) // 2]
        if x is None:
            across = [factor for factor in rest if factor not in down]
        means = self._means(["term"], down, across)
        i, j = group_numbers(means, down), group_numbers(means, across)
        y_ticks, x_ticks = (level_labels(means, names, named=False) for names in (down, across))
        annotated = len(y_ticks) * len(x_ticks) <= MAX_ANNOTATED and len(x_ticks) <= 6
        width = np.clip((0.5 if annotated else 0.13) * len(x_ticks), 1.2, 5)
        height = np.clip((0.2 if annotated else 0.13) * len(y_ticks), 0.5, 6)
        label_room = 0.06 * max(map(len, x_ticks)) / means["term"].nunique()
        panels = Panels(means, ["term"], ["method"], (width + 0.25, height + 0.2 + label_room), ax=self.ax)
        palette, scale, extend = self._colour_scale(finite(means["mean_value"]))
        for axes, rows in panels:
            grid = np.full((len(y_ticks), len(x_ticks)), np.nan)
            grid[i[rows.index], j[rows.index]] = rows["mean_value"]
            image = axes.imshow(grid, cmap=palette, norm=scale, aspect="auto", interpolation="none")
            if axes.get_autoscale_on():  # or each image would set the limits of all panels again
                axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
            for axis, ticks, angle in ((axes.xaxis, x_ticks, 90), (axes.yaxis, y_ticks, 0)):
                # Ticks are most of a heat map's cost, so the panels without labels have none.
                axis.set_visible(has_labels(axis))
                if axis.get_visible():
                    axis.set_ticks(*_thinned(ticks), rotation=angle, size=7)
            for place in np.argwhere(np.isfinite(grid) & annotated):
                value = grid[tuple(place)]
                ink = "white" if np.dot(palette(scale(value))[:3], (0.3, 0.59, 0.11)) < 0.5 else "black"
                text = f"{value:z.3f}" if 0.01 <= scale.vmax < 10 else f"{value:z.3g}"
                axes.text(place[1], place[0], text, color=ink, size=7, ha="center", va="center")
        panels.measure_labels_once()
        bar = panels.figure.colorbar(image, ax=panels.axes, extend=extend, aspect=35, pad=0.02)
        bar.set_label(self.label)
        if self.ideal:
            bar.ax.set_ylim(max(scale.vmin, 0), min(scale.vmax, 1))
        blank = means["mean_value"].count() < grid.size * panels.position.nunique()
        caption = self._caption(means, bars=False)
        if blank:
            caption += " Grey: no value."
        return panels.finish(", ".join(across), ", ".join(down), caption)

    def against_time(self, timings: pd.DataFrame) -> Figure:
        factors = factors_of(self.rows)
        chosen = self.labels.on_rows(timings).merge(self.rows[[*factors, "method"]].drop_duplicates())
        cost = chosen.groupby("method")["ms_per_replication"].mean()
        if not (cost > 0).any():
            raise InputError("the run has no timings for these cells")
        means = self._means(["term"])
        panels = Panels(means, [], ["term"], (2.4, 2.4), sharey=_sharing(means, [], ["term"]), ax=self.ax)
        for axes, rows in panels:
            for method, own in rows.groupby("method", sort=False):
                self._points(axes, [cost.get(method, np.nan)], own, self.styles[method], "")
            axes.set_xscale("log")
            axes.set_xlim(cost[cost > 0].min() / 4, cost.max() * 4)
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
            self._value_axis(axes, means)
        return panels.finish("ms per replication", self.label, self._caption(means), self.styles)

    def _columns(self, names: Names) -> list[str]:
        given = [names] if isinstance(names, str) else names or ()
        return [self.labels.column(dimension(self._named, name)) for name in given]

    def _facets(self, row: Names, col: Names, taken: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """Terms get their own panels if a direction is free, since their scales may differ."""
        down, along = self._columns(row), self._columns(col)
        if "term" in [*down, *along, *taken]:
            return down, along
        if col is None:
            return down, ["term"]
        return (["term"] if row is None else down), along

    def _means(self, *dimensions: Sequence[str]) -> pd.DataFrame:
        self.shown = [*(name for names in dimensions for name in names), "method"]
        for name in self.shown:
            if self.shown.count(name) > 1:
                raise InputError(
                    f"{name!r} is already shown in this plot; choose from: {', '.join(self.factors)}"
                )
        means = average(self.rows, self.measure, self.shown).reset_index()
        self.shows_nulls = (
            self.has_nulls and is_null(self.rows).groupby(group_numbers(self.rows, self.shown)).all().any()
        )
        return means

    def _points(self, axes: Axes, x: Any, means: pd.DataFrame, style: dict[str, Any], line: str) -> None:
        reach = Z_95 * means["mean_mcse"].to_numpy()
        if len(means):
            axes.errorbar(
                x, means["mean_value"].to_numpy(), reach, ls=line, linewidth=1, markersize=4.5, **style
            )

    def _value_axis(self, axes: Axes, means: pd.DataFrame) -> None:
        values = finite(means["mean_value"])
        axes.grid(axis="y", color="#e8e8e8")
        axes.set_axisbelow(True)
        # One exploding method would otherwise flatten all the others.
        if not self.ideals and values.min() > 0 and values.max() > 20 * np.median(values):
            axes.set_yscale("log")
            axes.yaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
        for ideal in self.ideals:
            axes.axhline(ideal, color=GREY, linestyle="--", linewidth=0.8, zorder=1)

    def _colour_scale(self, values: np.ndarray) -> tuple[Any, Any, str]:
        """Diverging about the ideal value where a measure can lie on both sides; the extreme 2% saturate."""
        centre = self.ideal or 0
        reach = np.quantile(np.abs(values - centre), 0.98, method="higher") or 1
        if self.measure in SIGNED or centre:
            name, low, high = "PuOr", centre - reach, centre + reach
        else:
            name, low, high = "viridis", 0, reach
        below, above = values.min() < low - 1e-12, values.max() > high + 1e-12
        extend = [["neither", "max"], ["min", "both"]][int(below)][int(above)]
        return colormaps[name].with_extremes(bad="#bbbbbb"), Normalize(low, high), extend

    def _caption(self, means: pd.DataFrame, bars: bool = True) -> str:
        pooled = [name for name in varying(self.rows, [*self.factors, "term"]) if name not in self.shown]
        chosen = [
            f"{name} = {', '.join(map(str, self.rows[name].unique()))}"
            for name in self.chosen
            if name not in self.shown
        ]
        sentences = []
        if chosen:
            sentences.append(f"{'; '.join(chosen)}.")
        if pooled:
            cancelling = "; opposite signs cancel" if self.measure in SIGNED else ""
            sentences.append(f"Means over {', '.join(pooled)}{cancelling}.")
        if self.shows_nulls:
            sentences.append("Where the truth is 0, this is the type I error.")
        if bars and self.ideals and 0 not in self.ideals:
            sentences.append(f"Dashed: nominal, {' and '.join(f'{ideal:.4g}' for ideal in self.ideals)}.")
        if pooled and means["is_noise"].any():
            sentences.append("Chance alone keeps an absolute bias above 0.")
        if means["is_partial"].any():
            sentences.append("Some means leave out cells without a value.")
        if bars:
            sentences.append(
                f"Bars: 95% Monte Carlo intervals{' (upper bounds)' if 'term' in pooled else ''}."
            )
        return " ".join(sentences)


def _stairs(axes: Axes, steps: np.ndarray, edges: np.ndarray, **style: Any) -> None:
    """As `axes.stairs`, which would search each step for its extremes as if it were a curve."""
    axes.add_artist(StepPatch(steps, edges, baseline=None, fill=False, **style))  # type: ignore[arg-type]
    axes.update_datalim(np.column_stack([edges[:-1], steps]))
    axes.autoscale(axes.get_autoscaley_on(), "y")


def _thinned(ticks: list[str]) -> tuple[range, list[str]]:
    step = -(-len(ticks) // MAX_TICKS)
    return range(0, len(ticks), step), ticks[::step]


def _sharing(means: pd.DataFrame, down: Sequence[str], along: Sequence[str]) -> bool | str:
    """Panels share their value axis, unless one term's scale would flatten another's."""
    if "term" not in [*down, *along]:
        return True
    scales = means["mean_value"].abs().groupby(means["term"]).max()
    if scales.max() <= 10 * scales.min():
        return True
    return "row" if "term" in down else "col" if down else False
