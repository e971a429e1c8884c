"""scikit-learn's IterativeImputer beside fastmc's mice: bias, coverage and time.

Needs scikit-learn. A method is a plain function from a DataFrame with holes to completed data.
"""

import argparse

from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import fastmc

M = 10


def single(rng, data):
    """The default: one completed data set, analysed as if all of it had been observed."""
    return IterativeImputer(skip_complete=True).fit_transform(data)


def multiple(rng, data):
    """A list of completed data sets is pooled by Rubin's rules."""
    return [
        IterativeImputer(
            sample_posterior=True, max_iter=5, skip_complete=True, random_state=seed
        ).fit_transform(data)
        for seed in rng.integers(2**31, size=M)
    ]


study = fastmc.Study(
    name="iterative-imputer",
    population={
        "n": 200,
        "x": {"dist": "normal"},
        "y": {"dist": "normal", "coef": {"x": 1}},
    },
    missing={"columns": ["y"], "prop": 0.4, "weights": {"x": 1}},
    analysis={"formula": "y ~ x"},
    methods={"mice": {"m": M, "imputers": {"y": "norm"}}, "single": single, "multiple": multiple},
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--reps", type=int, default=500)
# Python functions hold the GIL, so they need processes to use more than one core.
results = fastmc.run(study, replications=parser.parse_args().reps, processes=True)
table = results.summary().query("term == 'x'").merge(results.timings())
print(
    table[["method", "bias", "bias_mcse", "coverage", "coverage_mcse", "ms_per_replication"]]
    .round(3)
    .to_string(index=False)
)
