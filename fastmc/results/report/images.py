"""The images of a page. Matplotlib takes most of a large report's time, so a second process draws some."""

import functools
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import matplotlib
from matplotlib.figure import Figure

from fastmc.core.assistant import Ask, assistant
from fastmc.results.report.svg import adopt, as_data_url
from fastmc_kernels.compiler.garbage import collecting_afterwards


class Image:
    """Its text is its URL. It is drawn when that is first read, unless the assistant has been quicker."""

    def __init__(self, plot: Callable[[], Figure]) -> None:
        self.plot, self.url = plot, ""

    def __str__(self) -> str:
        if not self.url:
            with collecting_afterwards():
                self.url = as_data_url(self.plot)
        return self.url


Offer = Callable[[Image], object]


@contextmanager
def drawing_aside(is_wanted: bool) -> Iterator[Offer]:
    """Images that are offered, and whose plots can be pickled, get drawn meanwhile from the last one back."""
    if not is_wanted:
        yield lambda image: None
        return
    offered = queue.LifoQueue[Image | None]()
    settings = {name: matplotlib.rcParams[name] for name in matplotlib.rcParams if name != "backend"}

    def draw_offered(ask: Ask) -> None:
        ask(functools.partial(adopt, settings))
        for image in iter(offered.get, None):
            image.url = image.url or ask(functools.partial(as_data_url, image.plot))

    with assistant(draw_offered):
        try:
            yield offered.put
        finally:
            offered.put(None)
