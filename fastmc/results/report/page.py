"""One self-contained HTML page about a run."""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fastmc.core.measure_names import SCORES
from fastmc.results.measures.design import mechanism_factors
from fastmc.results.measures.overview import first_terms
from fastmc.results.measures.slicing import cell_numbers, factors_of, split_terms, varying
from fastmc.results.plots.charts import MAX_LOLLIPOP_ROWS
from fastmc.results.plots.panels import MAX_PANELS, method_styles
from fastmc.results.plots.run import PlottedRun
from fastmc.results.report.choice import Choice
from fastmc.results.report.design import describe_design
from fastmc.results.report.images import Image, Offer
from fastmc.results.report.performance import main_measures, rows_with
from fastmc.results.report.tables import paper_tables

MAX_PLOTTED_TERMS = 4
MAX_TABLE_ROWS = 6000
MAX_MESSAGES = 10


def render_report(results: PlottedRun, choice: Choice, offer: Offer) -> str:
    summary, study = results.summary(), results.record["study"]
    terms = summary["term"].unique().tolist()
    room, parts = min(MAX_PLOTTED_TERMS, MAX_PANELS // len(results.methods)), split_terms(summary)
    plotted, plots = [], dict[str, dict[str, Image]]()
    for rows in parts:
        if own := first_terms(rows["term"].unique().tolist(), room):
            plotted += own
            for section, images in _plots(results.narrowed({"term": own}), choice, offer).items():
                plots.setdefault(section, {}).update(images)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fastmc.results.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["method"] = lambda name: choice.labels.level("method", name)
    return templates.get_template("page.html.jinja").render(
        results=results,
        record=results.record,
        study=study,
        finished=results.is_finished,
        colours={
            choice.labels.level("method", name): style["color"]
            for name, style in method_styles(results.methods).items()
        },
        design=describe_design(results, choice.labels),
        chosen=choice.rows,
        unplotted=[choice.labels.level("term", term) for term in terms if term not in plotted],
        tables=paper_tables(results, choice) if terms else {},
        plots=plots,
        **_notes(results),
        max_rows=MAX_TABLE_ROWS,
        record_json=json.dumps(results.record, indent=2, ensure_ascii=False, default=str),
        **_from_rows(results),
    )


def _from_rows(results: PlottedRun) -> dict[str, Any]:
    """What the summary does not hold: the realised missing rates, and the messages of users' exceptions."""
    rates, messages = results.rates_and_messages()
    rates = [rate for rate in rates if not np.isnan(rate)]
    return {
        "rates": list(dict.fromkeys(f"{extreme(rates):.1%}" for extreme in (min, max))) if rates else [],
        "messages": messages.most_common(MAX_MESSAGES),
        "distinct_messages": len(messages),
    }


def _notes(results: PlottedRun) -> dict[str, Any]:
    # By position, since a factor may be called `note` too.
    notes: Counter[tuple[str, str]] = Counter()
    for *_, method, note, replications in results.notes().itertuples(index=False, name=None):
        notes[method, note] += replications
    methods: dict[tuple[str, int], list[str]] = {}  # a note on the data comes alike from every method
    for (method, note), count in notes.most_common():
        methods.setdefault((note, count), []).append(method)
    return {"notes": list(methods.items())[:MAX_MESSAGES], "distinct_notes": len(methods)}


def _plots(results: PlottedRun, choice: Choice, offer: Offer) -> dict[str, dict[str, Image]]:
    """Images by section and title. The first of each section shows the mechanisms apart."""
    summary, labels = results.summary(), choice.labels
    factors = [*mechanism_factors(results.record, summary), *varying(summary, factors_of(summary))]
    factors, measures = list(dict.fromkeys(factors)), main_measures(results, choice)
    sections: dict[str, dict[str, Image]] = {}
    for measure in measures:
        rows = rows_with(results, measure, choice)
        where, own = {"term": rows["term"].unique().tolist()}, varying(rows, factors)
        if measure == "power":  # without the levels at which there is only a type I error
            where |= {
                name: rows[name].unique().tolist()
                for name in factors
                if rows[name].nunique() < summary[name].nunique()
            }
        chart, plots = results.chart(measure, where, labels.given), dict[str, Callable[[], Figure]]()
        if cell_numbers(rows).nunique() <= MAX_LOLLIPOP_ROWS:
            plots["Each cell"] = chart.lollipop
        for factor in own:
            plots[f"By {labels.factor(factor)}"] = partial(chart.lines, factor)
        if len(own) > 1:
            plots |= {"Nested loop": chart.nested_loop, "Heat map": chart.heatmap}
        images = sections[labels.measure(measure)] = {title: Image(plot) for title, plot in plots.items()}
        for image in images.values():
            offer(image)
    if "coverage" in measures:
        title = "Intervals of the cell and term with the lowest mean coverage" if factors else "Intervals"
        zipper = partial(results.plot_zipper, _least_covered(summary), labels=labels.given)
        sections[labels.measure("coverage")][title] = Image(zipper)
    titles = {name: f"{labels.measure(name)} against time" for name in measures if name in SCORES}
    if summary["rmse"].notna().any() and "rmse" in (choice.measures or ["rmse"]):
        titles["rmse"] = "Accuracy against time"
    if titles and (results.timings()["ms_per_replication"] > 0).any():
        sections["time"] = {
            title: Image(partial(results.plot_time, name, labels=labels.given))
            for name, title in titles.items()
        }
    return sections


def _least_covered(summary: pd.DataFrame) -> dict[str, Any]:
    rows = summary[summary["coverage"].notna()]
    scenario = [*factors_of(rows), "term"]
    mean = rows.groupby(scenario, sort=False, dropna=False)["coverage"].transform("mean")
    return {name: rows.loc[mean.idxmin(), name] for name in scenario}
