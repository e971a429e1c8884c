"""Full-information maximum likelihood for a linear regression."""

import numpy as np

from fastmc.analysis.fits import Details, Fits
from fastmc.analysis.identification import withhold_unidentified
from fastmc.analysis.regression import Regression
from fastmc.core.batch import Batch
from fastmc.core.options import Listed
from fastmc.errors import InputError
from fastmc.methods.execution import Execution
from fastmc.methods.holes import bind_to_holes
from fastmc.methods.method import AuxiliaryMethod, Handler, Setting
from fastmc.methods.normal_model import (
    NormalVariables,
    as_numbers,
    labels_note,
    refuse_non_linear,
    shape_note,
)
from fastmc.methods.small_samples import matched_df
from fastmc_kernels.compiler.jit import Flags, Floats
from fastmc_kernels.normal.fiml import MOST_PARAMETERS, fiml_batch, parameter_count


def _degrees_of_freedom(fmi: Floats, observed: Flags) -> Floats:
    """Those of least squares on the rows that a coefficient's information is worth, whose interval it gets.

    That is exact if only the outcome has holes. Auxiliaries cost rows, as far as information is missing.
    """
    (_, variables, n), k = observed.shape, fmi.shape[1]
    complete = observed[:, : k + 1].all(axis=1).sum(axis=1, keepdims=True)
    rows = np.maximum(n * (1 - fmi), complete)
    if variables == k + 1:  # without auxiliary columns, only rows with the outcome tell its variance
        rows = np.minimum(rows, observed[:, k].sum(axis=1, keepdims=True))
    df = np.maximum(rows - k - (1 - rows / n) * (variables - k - 1), 1.0)
    return matched_df(df, np.maximum(rows / df, 1.0))


def _fit(analysis: Regression, variables: NormalVariables, setting: Setting, batch: Batch) -> Fits:
    values, observed = variables(batch)
    fitted = fiml_batch(values, observed, len(analysis.terms))
    constant = [v for v, term in enumerate(analysis.x.expressions) if not term.inputs]
    n_used = np.delete(observed, constant, axis=1).any(axis=1).sum(axis=1)
    fits = Fits(
        fitted.estimate,
        fitted.covariance,
        _degrees_of_freedom(fitted.fmi, observed),
        fitted.status,
        n_used,
        {"fmi": fitted.fmi},
        notes=variables.notes(fitted.roles, fitted.status),
        details=lambda r: Details(
            [*variables.helpers_note(), *shape_note(setting, batch, r)], r_squared=float(fitted.r_squared[r])
        ),
    )
    withhold_unidentified(analysis, batch, fits)
    return fits


class Fiml(AuxiliaryMethod):
    """It takes only the auxiliary columns that are named, or all for "."."""

    families = ("gaussian",)
    takes_weights = False

    auxiliary: Listed = ()

    def bind(self, setting: Setting) -> Handler:
        return bind_to_holes(self._bind, setting)

    def _variables(self, analysis: Regression, setting: Setting) -> NormalVariables:
        terms = list(zip(analysis.predictors.names, analysis.x.expressions, strict=True))
        refuse_non_linear(terms, setting)
        # An incomplete column of the formula is in the model already, on the formula's scale.
        helpers = (self.named_auxiliary(setting) or frozenset()) - (analysis.inputs & setting.incomplete)
        needed = [*terms, (analysis.outcome_text, analysis.y.expressions[0])]
        variables = NormalVariables(needed, as_numbers(helpers, setting.columns), setting)
        if parameter_count(len(variables.names), variables.incomplete) > MOST_PARAMETERS:
            raise InputError(
                f"{variables.incomplete} incomplete columns among {len(variables.names)} are too many for "
                "its information matrix; name fewer auxiliary columns, or use mice"
            )
        return variables

    def _bind(self, setting: Setting) -> Handler:
        models = [(analysis, self._variables(analysis, setting)) for analysis in setting.regressions]

        def fit(execution: Execution, batch: Batch) -> list[Fits]:
            return [_fit(analysis, variables, setting, batch) for analysis, variables in models]

        return Handler(fit, labels_note(setting, "modelled as normal"), in_blocks=True)
