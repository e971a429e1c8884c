"""What all plots share: method colours, a grid of panels, and labels that stay plain text."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastmc.core.measure_names import BENCHMARK
from fastmc.errors import InputError
from fastmc.results.measures.slicing import group_numbers, varying

Styles = dict[str, dict[str, Any]]

# Okabe and Ito's colour-blind-safe palette without yellow, which fades in print; then three of Tol's.
COLOURS = [
    "#D55E00",
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#000000",
    "#882255",
    "#332288",
    "#999933",
]
# Shapes tell the methods apart in greyscale too.
MARKERS = "os^DvPX<>h*"
# These keep their colours from one run to the next.
USUAL_METHODS = ["listwise", "mice", "il", "fil", "heckman"]
GREY = "#777777"
MAX_PANELS = 100
WRAP_AFTER = 4


class Plot(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks display a Figure by themselves only once pyplot is loaded."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def method_styles(methods: Sequence[str]) -> Styles:
    slots = [name if name in methods else None for name in USUAL_METHODS]
    for name in methods:
        if name not in slots and name != BENCHMARK:
            slots.append(None)
            slots[slots.index(None)] = name
    styles = {
        name: {"color": colour, "marker": marker}
        for name, colour, marker in zip(slots, cycle(COLOURS), cycle(MARKERS))
    }
    return {name: styles.get(name, {"color": GREY, "marker": "x"}) for name in methods}


def plain(text: object) -> str:
    """Matplotlib reads what lies between two dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def level_labels(table: pd.DataFrame, names: Sequence[str], named: bool = True) -> list[str]:
    """A label for each combination of `names`, in order of appearance."""
    if not names:
        return [""]
    return [
        ", ".join(
            plain(f"{name} = {level}" if named and name not in ("method", "term") else level)
            for name, level in zip(names, levels, strict=True)
        )
        for levels in table[list(names)].drop_duplicates().itertuples(index=False)
    ]


def has_labels(axis: Axis) -> bool:
    shown = axis.get_tick_params()
    return bool(shown.get("labelbottom", shown.get("labelleft")))


def _spare_the_layout(axes: Axes) -> None:
    """Only text reaches beyond a panel. Measuring the rest as well would double the layout's time."""
    unlabelled = [
        axis for axis in (axes.xaxis, axes.yaxis) if not has_labels(axis) and not axis.label.get_text()
    ]
    for artist in (
        *unlabelled,
        axes.patch,
        *axes.spines.values(),
        *axes.lines,
        *axes.collections,
        *axes.images,
    ):
        artist.set_in_layout(False)


class Panels:
    """A figure with one panel for each combination of the `row` and `col` columns of a table.

    With `ax`, the panels are the user's own axes, in reading order.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        row: Sequence[str],
        col: Sequence[str],
        size: tuple[float, float],
        sharex: Any = True,
        sharey: Any = True,
        ax: Any = None,
    ) -> None:
        self.table, self._is_lent = table, ax is not None
        row_labels, col_labels = level_labels(table, row), level_labels(table, col)
        count = len(row_labels) * len(col_labels)
        if count > MAX_PANELS:
            raise InputError(f"that would be {count} panels; choose at most {MAX_PANELS} with `where`")
        self.position = group_numbers(table, row) * len(col_labels) + group_numbers(table, col)
        if ax is not None:
            self._borrow(ax, row_labels, col_labels, [*row, *col])
            return
        wrapped = not row and count > WRAP_AFTER + 2
        shape = (-(-count // WRAP_AFTER), WRAP_AFTER) if wrapped else (len(row_labels), len(col_labels))
        self.width = max(size[0] * shape[1] + 1, 5)
        self.figure = Plot((self.width, size[1] * shape[0] + 1.3), layout="constrained")
        self.axes = self.figure.subplots(*shape, sharex=sharex, sharey=sharey, squeeze=False)
        for index, axes in enumerate(self.axes.flat):
            axes.set_visible(index < count)
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8, labelbottom=sharex in (False, "row") or index + shape[1] >= count)
            # Matplotlib would measure every tick to place these labels, even empty ones.
            axes.yaxis.set_label_coords(0, 0.5)
            if index + shape[1] < self.axes.size:
                axes.xaxis.set_label_coords(0.5, 0)
            title = textwrap.fill(col_labels[index], int(size[0] * 13)) if index < len(col_labels) else ""
            axes.set_title(title, size=9, y=1)
        for axes, label in zip(self.axes[:, -1], row_labels, strict=False):
            label = "\n".join(textwrap.fill(part, 24) for part in label.split(", "))
            axes.annotate(label, (1, 0.5), (6, 0), "axes fraction", "offset points", size=9, va="center")

    def _borrow(self, ax: Any, row_labels: list[str], col_labels: list[str], names: list[str]) -> None:
        given, count = np.array(ax, object).ravel(), len(row_labels) * len(col_labels)
        if not all(isinstance(axes, Axes) for axes in given):
            raise InputError(f"ax must be matplotlib axes, or a list or array of them, not {ax!r:.60}")
        if len(given) != count:
            by = ", ".join(varying(self.table, names))
            raise InputError(
                f"ax has {len(given)} axes, and this plot needs {count}"
                + (f", by {by}; give as many, or choose with `where`" if by else "")
            )
        self.axes, self.figure = given.reshape(len(row_labels), -1), given[0].figure.figure
        self.width = given[0].bbox.width / self.figure.dpi
        for axes, parts in zip(given, product(row_labels, col_labels), strict=True):
            axes.set_title(", ".join(filter(None, parts)), size=9)

    def __iter__(self) -> Iterator[tuple[Axes, pd.DataFrame]]:
        for position, rows in self.table.groupby(self.position):
            yield self.axes.flat[position], rows

    def measure_labels_once(self) -> None:
        """For panels with the same tick labels, which stay within their span: one stands for all."""
        if not self._is_lent:
            for side in ("xaxis", "yaxis"):
                labelled = [
                    axis
                    for axes in self.axes.flat[self.position.unique()]
                    if has_labels(axis := getattr(axes, side))
                ]
                for axis in labelled[1:]:
                    axis.set_in_layout(False)

    def finish(self, xlabel: str, ylabel: str, caption: str, legend: Styles | None = None) -> Figure:
        wrapped_caption = textwrap.fill(caption, max(int(self.width * 15), 20))
        for axes in self.axes[-1]:
            axes.set_xlabel(plain(xlabel), size=9)
        handles = [Line2D([], [], markersize=5, **style) for style in (legend or {}).values()]
        if self._is_lent:  # the rest of the figure is the user's
            for axes in self.axes[:, 0]:
                axes.set_ylabel(plain(ylabel), size=9)
            if legend:
                self.axes[0, 0].legend(handles, map(plain, legend), frameon=False, fontsize=8)
            corner = self.axes[-1, 0]
            below = {"xycoords": ("axes fraction", corner.xaxis.label), "textcoords": "offset points"}
            corner.annotate(
                plain(wrapped_caption), (0, 0), (0, -4), size=7, color="#444444", va="top", **below
            )
            return self.figure
        for axes in self.axes.flat:
            _spare_the_layout(axes)
        self.figure.supxlabel(plain(wrapped_caption), size=8, color="#444444")
        self.figure.supylabel(plain(ylabel), size=10)
        if legend:
            self.figure.legend(
                handles,
                map(plain, legend),
                loc="outside upper center",
                ncols=max(int(self.width / (0.6 + 0.07 * max(map(len, legend)))), 1),
                frameon=False,
                fontsize=9,
            )
        return self.figure


def finite(values: Iterable[float]) -> np.ndarray:
    array = np.asarray(values, float)
    return array[np.isfinite(array)]
