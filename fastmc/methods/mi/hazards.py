"""The cumulative hazard, which stands for a survival time as a predictor (White and Royston 2009)."""

import numpy as np

from fastmc.core.batch import Batch
from fastmc.formulas.expressions import Design, Expression, constant
from fastmc.methods.mi.compatibility import Hazard
from fastmc_kernels.compiler.jit import Floats


def nelson_aalen(hazard: Hazard, batch: Batch, ignore: Expression | None) -> Floats:
    """(replications, rows): at each row's time, from the rows whose event is known."""
    rows = Design([hazard.time, hazard.event, ignore or constant(0.0)])(batch.values)
    counts = batch.complete_rows(hazard.event.inputs) & (rows[:, 2] == 0)
    out = np.empty(counts.shape)
    for r, (time, event, _) in enumerate(rows):
        _, place = np.unique(time, return_inverse=True)
        at_risk = np.bincount(place, counts[r])[::-1].cumsum()[::-1]
        out[r] = (np.bincount(place, counts[r] & (event > 0.5)) / np.maximum(at_risk, 1)).cumsum()[place]
    return out
