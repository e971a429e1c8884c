"""The commands for studies."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fastmc
from fastmc.cli.choices import Directory, Where, items, read_targets, read_where
from fastmc.cli.loading import preload
from fastmc.errors import InputError
from fastmc.study.catalogue import BUILT_IN, built_in_text


def run(
    study: Annotated[str, Argument(metavar="STUDY", help="A built-in study's name, or a TOML file.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where rows go. Without it, none are kept.")
    ] = None,
    reps: Annotated[
        int | None, Option(metavar="N", help="Replications per cell, instead of the study's.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="S", help="A seed instead of the study's.")] = None,
    where: Where = None,
    methods: Annotated[str | None, Option(metavar="a,b", help="Run only these methods.")] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Threads or processes; by default one per core.")
    ] = None,
    processes: Annotated[bool, Option("--processes", help="Use processes instead of threads.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")] = None,
    target_mcse: Annotated[
        list[str] | None,
        Option(
            metavar="[MEASURE=]X",
            help="Replicate to this Monte Carlo SE, up to --reps: of bias, or as in coverage=0.005.",
        ),
    ] = None,
) -> None:
    """Run a study, or go on with one, and show its summary."""
    preload("fastmc.runs")
    from fastmc.results.report.terminal import print_summary

    try:
        results = fastmc.run(
            study,
            out,
            replications=reps,
            seed=seed,
            where=read_where(where),
            methods=None if methods is None else items(methods),
            workers=workers,
            processes=processes,
            client=scheduler,
            target_mcse=read_targets(target_mcse),
        )
    except KeyboardInterrupt:
        kept = " Finished work is kept: run the same command to go on." if out else ""
        print(f"Interrupted.{kept}", file=sys.stderr)
        raise typer.Exit(130) from None
    print_summary(results, stored=out is not None)


def studies(name: Annotated[str | None, Argument(metavar="[NAME]")] = None) -> None:
    """List the built-in studies, or print one's TOML to edit."""
    if name is not None:
        print(built_in_text(name), end="")
        return
    for known in BUILT_IN:
        print(f"{known:<21}{tomllib.loads(built_in_text(known))['description']}")


def replay(
    directory: Directory,
    rep: Annotated[int, Option(metavar="K", help="The replication, counted from 0.")],
    where: Where = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the files go; by default under DIR/replays.")
    ] = None,
) -> None:
    """Write one replication's complete data, incomplete data and fits as CSV files."""
    from fastmc.files.writing import write_csv

    again = fastmc.replay(directory, read_where(where), rep)
    folder = out or directory / "replays" / again.name
    tables = {folder / f"{name}.csv": getattr(again, name) for name in ("complete", "incomplete", "fits")}
    for path in tables:
        if out and path.exists():
            raise InputError(f"{path} exists already; choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        write_csv(table, path)
    shown = again.fits[["method", "term", "estimate", "se", "truth", "status"]]
    print(
        shown.to_string(index=False, float_format="{:.4g}".format),
        *(f"Wrote {path}" for path in tables),
        sep="\n",
    )


def merge(
    directories: Annotated[list[Path], Argument(metavar="DIR...", help="Run directories of one study.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new directory, or a run to add them to.")],
) -> None:
    """Join runs of one study, such as those of several machines, and show the summary."""
    from fastmc.results.report.terminal import print_summary

    print_summary(fastmc.merge(directories, out), stored=True)
