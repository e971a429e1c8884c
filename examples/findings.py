"""Run the built-in studies, and make the tables and figures of docs/findings.md."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import fastmc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("studies", nargs="*", help="all by default")
parser.add_argument("--reps", type=int, default=1000)
parser.add_argument("--runs", type=Path, default="runs", help="where the run directories go")
parser.add_argument("--figures", type=Path, default="runs", help="where the figures go")
options = parser.parse_args()

SLOPES = ["x1", "x2", "x3"]
MECHANISMS = {"MNAR": ["mnar-light", "mnar-heavy"], "MAR": ["mar-weak", "mar-strong"]}


def run(name):
    return fastmc.run(name, options.runs / name, replications=options.reps)


def show(title, table):
    table = table.reset_index()
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")


def mean_with_error(rows, measure):
    """Cells are independent, so their variances add. Terms are not, so their SEs are averaged, as a bound."""
    error = (
        rows.groupby("term")[f"{measure}_mcse"]
        .agg(lambda mcse: np.sqrt((mcse**2).sum()) / mcse.count())
        .mean()
    )
    return f"{rows[measure].mean():.3f} ({error:.3f})"


def means(summary, by, measures):
    groups = summary.groupby(by, sort=False)
    return pd.DataFrame({name: groups.apply(mean_with_error, name) for name in measures})


def mnar_logistic():
    results = run("mnar-logistic")
    slopes = results.summary().query("term in @SLOPES")
    for kind, levels in MECHANISMS.items():
        rows = slopes[slopes["mechanism"].isin(levels)]
        table = means(rows, "method", ["arb", "emp_se", "coverage"])
        counts = rows.groupby("method")[["n_failed", "n_boundary"]].mean() / options.reps
        table[["failed", "boundary"]] = counts.map("{:.2%}".format)
        show(f"{kind}, all cells", table)
        large = rows[rows["n"] == 800].assign(
            covariates=lambda r: r["covariates"].replace({"weak": "incomplete", "strong": "incomplete"})
        )
        show(f"{kind}, n = 800", means(large, ["covariates", "method"], ["arb", "emp_se", "coverage"]))
        for measure in ("arb", "emp_se", "coverage"):
            effects = results.anova(measure, where={"mechanism": levels, "term": SLOPES}).head(3)
            print(kind, measure, *(f"{e.effect} {e.partial_eta_sq:.2f};" for e in effects.itertuples()))
    for measure in ("arb", "coverage"):
        figure = results.plot(measure, x="n", row="covariates", col="mechanism", where={"term": SLOPES})
        figure.savefig(options.figures / f"mnar-logistic-{measure}.png", dpi=90)


def concept_inventory():
    results = run("concept-inventory")
    post = results.summary().query("term == 'post' and method != 'full'").reset_index(drop=True)
    extremes = post.loc[post.groupby("method")["bias"].agg(["idxmin", "idxmax"]).to_numpy().ravel()]
    show(
        "Least and most posttest bias",
        extremes.set_index("method")[[*results.factors, "bias", "bias_mcse"]].round(2),
    )
    sizes = post.pivot(index=results.factors, columns="method", values="bias").abs()
    print("Listwise is worse in", (sizes["listwise"] > sizes["mice"]).sum(), "of", len(sizes), "cells")
    figure = results.plot("bias", x="practices", col="grades", where={"term": "post"})
    figure.savefig(options.figures / "concept-inventory.png", dpi=90)


def heckman_selection():
    results = run("heckman-selection")
    slopes = results.summary().query("term in @SLOPES and method == 'heckman'")
    show(
        "heckman",
        means(slopes.assign(slope=slopes["term"]), ["outcome", "rho", "slope"], ["rel_bias", "coverage"]),
    )
    figure = results.plot("rel_bias", x="rho", row="outcome", where={"term": ["x1", "x2"]})
    figure.savefig(options.figures / "heckman-selection.png", dpi=90)


def median_with_error(values):
    """The share of values below the true median has an SD of 0.5 / sqrt(n), which gives its SE."""
    low, median, high = values.quantile(0.5 + np.array([-0.5, 0, 0.5]) / np.sqrt(values.count()))
    return f"{median:.2f} ({(high - low) / 2:.2f})"


def weighting():
    results = run("weighting")
    tables = []
    for n, summary in results.summary().groupby("n"):
        rows, summary = results.estimates({"n": n}), summary.set_index("method")
        errors = (rows["estimate"] - rows["truth"]).abs().groupby(rows["method"])
        table = {
            "bias": summary.apply(lambda row: f"{row['bias']:.2f} ({row['bias_mcse']:.2f})", axis=1),
            "median absolute error": errors.apply(median_with_error),
            "coverage": summary.apply(
                lambda row: f"{row['coverage']:.3f} ({row['coverage_mcse']:.3f})", axis=1
            ),
        }
        tables.append(pd.DataFrame(table, summary.index).rename(columns={"bias": f"n = {n:,}: bias"}))
        shares = summary.loc[["ipw-right", "ipw-wrong"], "n_boundary"] / options.reps
        print(f"Boundary at n = {n}:", shares.round(2).to_dict())
    show("weighting", pd.concat(tables, axis=1))


SECTIONS = {
    "mnar-logistic": mnar_logistic,
    "concept-inventory": concept_inventory,
    "heckman-selection": heckman_selection,
    "weighting": weighting,
}
if unknown := set(options.studies) - set(SECTIONS):
    parser.error(f"no findings for {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
options.figures.mkdir(parents=True, exist_ok=True)
for name in options.studies or SECTIONS:
    SECTIONS[name]()
