"""What a method is. The engine and `fastmc.fit` know no more of one than this."""

from collections.abc import Callable
from dataclasses import dataclass

from fastmc.analysis.fits import Fits
from fastmc.analysis.regression import Analysis
from fastmc.core.batch import Batch, Column
from fastmc.core.options import Options
from fastmc.errors import InputError
from fastmc_kernels.compiler.jit import Generator


@dataclass(frozen=True)
class Setting:
    """What is known before any data are seen."""

    columns: tuple[Column, ...]
    incomplete: frozenset[int]  # the columns that can have missing values
    analyses: tuple[Analysis, ...]

    @property
    def analysed(self) -> frozenset[int]:
        return frozenset(j for analysis in self.analyses for j in analysis.inputs)

    def require_family(self, *families: str) -> None:
        for analysis in self.analyses:
            if analysis.family not in families:
                raise InputError(
                    f"it needs the family {' or '.join(families)}, but {analysis.formula!r} is "
                    f"{analysis.family}; "
                    "change the family or the method"
                )


@dataclass(frozen=True)
class Handler:
    """A method, ready for one setting: `fit` returns the fits of each analysis.

    A compiled handler takes a block's replications in order, from one stream, so its first results
    do not depend on how many follow. Any other takes one replication, with a stream of its own.
    """

    fit: Callable[[Generator, Batch], list[Fits]]
    notes: tuple[str, ...] = ()
    compiled: bool = True


class Method(Options):
    def bind(self, setting: Setting) -> Handler:
        raise NotImplementedError
