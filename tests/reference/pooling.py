"""Rubin's rules, with Barnard and Rubin's degrees of freedom."""

import numpy as np


def rubin(estimates, variances, df_complete):
    m = len(estimates)
    within, between = variances.mean(axis=0), (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total, riv = within + between, between / within
    df = (m - 1) * (total / between) ** 2
    if np.isfinite(df_complete):
        df_observed = (df_complete + 1) / (df_complete + 3) * df_complete * within / total
        df = df * df_observed / (df + df_observed)
    return estimates.mean(axis=0), np.sqrt(total), df, riv, (riv + 2 / (df + 3)) / (riv + 1)
