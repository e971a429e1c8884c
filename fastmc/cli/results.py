"""The commands that show a stored run."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import fastmc
from fastmc.cli.choices import (
    Directory,
    Labels,
    Measures,
    Where,
    items,
    read_labels,
    read_measures,
    read_where,
)
from fastmc.cli.loading import preload

Reference = Annotated[
    str | None, Option(metavar="METHOD", help="Add the paired differences from this method.")
]
CsvFile = Annotated[Path | None, Option(metavar="FILE", help="Write the unrounded numbers as CSV instead.")]


def _chosen(where: list[str] | None, measures: str | None, label: list[str] | None) -> dict[str, Any]:
    return {"where": read_where(where), "measures": read_measures(measures), "labels": read_labels(label)}


def summary(
    directory: Directory,
    where: Where = None,
    measures: Measures = None,
    label: Labels = None,
    out: CsvFile = None,
) -> None:
    """Show a run's performance measures in each cell."""
    from fastmc.files.writing import write_csv
    from fastmc.results.report.terminal import print_cells

    results, chosen = fastmc.open_run(directory), _chosen(where, measures, label)
    if out is None:
        print_cells(results, **chosen)
        return
    write_csv(results.summary(**chosen), out)
    print(f"Wrote {out}")


def compare(
    directory: Directory,
    methods: Annotated[str | None, Option(metavar="a,b", help="By default all but the reference.")] = None,
    reference: Annotated[
        str | None, Option(metavar="METHOD", help="By default listwise, or else the first.")
    ] = None,
    where: Where = None,
    measures: Measures = None,
    label: Labels = None,
    complete_only: Annotated[
        bool, Option("--complete-only", help="Use only replications in which both succeeded.")
    ] = False,
    out: CsvFile = None,
) -> None:
    """Show paired differences between methods, with their Monte Carlo SEs."""
    from fastmc.files.writing import write_csv
    from fastmc.results.report.choice import choose
    from fastmc.results.report.differences import difference_table
    from fastmc.results.report.terminal import print_tables

    results = fastmc.open_run(directory).narrowed(read_where(where))
    choice, own = (
        choose(results, read_measures(measures), read_labels(label)),
        None if methods is None else items(methods),
    )
    numbers = results.compare(own, reference, measures=choice.measures, complete_only=complete_only)
    table = difference_table(numbers, choice.labels, complete_only)
    if out is None:
        print_tables(results, [table], choice)
        return
    write_csv(table.numbers, out)
    print(f"Wrote {out}")


def power(
    directory: Directory,
    factor: Annotated[
        str | None,
        Option(metavar="NAME", help="The numeric factor to solve for; by default n, if there is one."),
    ] = None,
    target: Annotated[float, Option(metavar="P", help="The power to reach.")] = 0.8,
    where: Where = None,
    label: Labels = None,
) -> None:
    """Show a run's type I error and power, and the sample size at which power reaches a target."""
    from fastmc.results.report.terminal import print_power

    print_power(fastmc.open_run(directory), factor, target, read_where(where), read_labels(label))


def report(
    directory: Directory,
    tables: Annotated[
        str | None, Option(metavar="FORMAT", help="Also write the tables as csv, markdown or latex.")
    ] = None,
    where: Where = None,
    measures: Measures = None,
    label: Labels = None,
    reference: Reference = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The page; by default DIR/report.html.")] = None,
) -> None:
    """Write report.html and summary.csv for a run, finished or not."""
    preload("fastmc.runs", "fastmc.results.report.page")
    results, chosen = fastmc.open_run(directory), _chosen(where, measures, label)
    exported = results.export(format=tables, reference=reference, **chosen) if tables else []
    page = results.report(out, reference=reference, **chosen)  # first, since it gives the summary too
    for path in (results.write_summary(), *exported, page):
        print(f"Wrote {path}")


def export(
    directory: Directory,
    format: Annotated[str, Option(metavar="NAME", help="csv, markdown or latex.")] = "csv",
    where: Where = None,
    measures: Measures = None,
    label: Labels = None,
    reference: Reference = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where they go; by default DIR/tables.")] = None,
) -> None:
    """Write a run's tables for a paper, one file each."""
    chosen = _chosen(where, measures, label)
    for path in fastmc.open_run(directory).export(out, format, reference=reference, **chosen):
        print(f"Wrote {path}")
