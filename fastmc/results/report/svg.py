"""A figure as an image inside the page."""

import base64
import functools
import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

_POINTS_PER_INCH, _RASTER_DPI = 72, 150


@functools.lru_cache(maxsize=4096)
def _text_size(text: str, font: FontProperties, is_math: Any) -> tuple[float, float, float]:
    return text_to_path.get_text_width_height_descent(text, font, is_math)


class _Renderer(RendererSVG):
    """Matplotlib would measure the same labels again in each figure."""

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> Any:
        return _text_size(s, prop.copy(), ismath)


class _Canvas(FigureCanvasSVG):
    """It lays out and draws with one renderer, once. `savefig` would draw it all twice to lay it out."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(figure)
        figure.set_dpi(_POINTS_PER_INCH)
        self.text, (width, height) = io.StringIO(), figure.get_size_inches()
        size = _POINTS_PER_INCH * width, _POINTS_PER_INCH * height
        vector = _Renderer(*size, self.text, image_dpi=_RASTER_DPI, metadata={"Date": None})
        self._renderer = MixedModeRenderer(figure, width, height, _RASTER_DPI, vector)

    def get_renderer(self) -> Any:
        return self._renderer


def adopt(settings: dict[Any, Any]) -> None:
    """Take on the settings of another process's Matplotlib."""
    matplotlib.rcParams.update(settings)


def as_data_url(plot: Callable[[], Figure]) -> str:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastmc"}), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = _Canvas(plot())
        canvas.figure.draw(canvas.get_renderer())
        canvas.get_renderer().finalize()
    return "data:image/svg+xml;base64," + base64.b64encode(canvas.text.getvalue().encode()).decode()
