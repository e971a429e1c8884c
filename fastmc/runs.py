"""Running a study, and opening, merging or replaying stored runs."""

import functools
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fastmc.core.progress import COMPILING, Progress, showing_progress
from fastmc.core.workers import worker_count
from fastmc.engine.directory import RunDirectory
from fastmc.engine.driver import Driver
from fastmc.engine.executor import Executor
from fastmc.engine.head_start import compiling_ahead
from fastmc.engine.precision import read_targets
from fastmc.engine.record import Request
from fastmc.engine.replay import Replay, replay_replication
from fastmc.engine.threads import ThreadExecutor
from fastmc.errors import InputError, RunError, read_path
from fastmc.results.results import Results
from fastmc.study.files import load_study
from fastmc.study.study import Study
from fastmc_kernels.compiler.cache import cache_directory


def _executor(
    study: Study, workers: int, processes: bool, client: Any, progress: Progress, cleanup: ExitStack
) -> Executor:
    if client is None and not processes:
        return ThreadExecutor(study, workers)

    from fastmc.engine.clients import connect, local_processes
    from fastmc.engine.cluster import ClusterExecutor

    if processes:
        if not cache_directory().exists():
            progress.say(COMPILING)
        client = cleanup.enter_context(local_processes(workers))
    else:
        client = cleanup.enter_context(connect(client))
        progress.say(
            "A machine that is new to fastmc first compiles the kernels, which takes under a minute."
        )
    executor = ClusterExecutor(study, client, functools.partial(progress.say, again=True))
    return cleanup.enter_context(executor)


def _write_summary(results: Results, directory: RunDirectory) -> None:
    try:
        results.write_summary()
    except InputError as error:
        if not isinstance(error.__cause__, PermissionError):
            raise
        directory.warn_of_open_file("summary.csv")


def run(
    study: str | Path | Study,
    out: str | Path | None = None,
    *,
    replications: int | None = None,
    seed: int | None = None,
    where: Mapping[str, Any] | None = None,
    methods: Sequence[str] | str | None = None,
    workers: int | None = None,
    processes: bool = False,
    client: Any = None,
    target_mcse: float | Mapping[str, float] | None = None,
    progress: bool = True,
) -> Results:
    """Run a built-in study, a study file or a `Study`, and return all that `out` then holds.

    Running into the same `out` again computes only what is missing.

    Args:
        study: A built-in study's name, a TOML file or a `Study`.
        out: The run directory. Without it, the rows last as long as the returned object.
        replications: Of each cell, in the place of the study's.
        seed: In the place of the study's.
        where: The level or levels to run of any factor.
        methods: The methods to run; by default all.
        workers: The number of threads; by default one per core.
        processes: Use as many processes instead.
        client: A Dask client or scheduler address to send the work to.
        target_mcse: Give each cell the replications that this Monte Carlo SE of bias needs, with
            `replications` as the cap. A dict sets one for any of bias, coverage, power and type_1_error.
        progress: Show a progress bar.

    Examples:
        >>> import fastmc
        >>> results = fastmc.run("weighting", replications=2, methods=["listwise"])
        >>> results.summary()["method"].unique().tolist()
        ['listwise']
    """
    if client is not None and (processes or workers is not None):
        raise InputError("a cluster has its own workers; leave out workers and processes")
    targets = None if target_mcse is None else read_targets(target_mcse)
    workers = worker_count(workers)
    study = load_study(study).with_run_options(replications, seed)
    if target_mcse is not None and not study.analysis:
        raise InputError("the target Monte Carlo SE is that of estimates, so it needs an analysis")
    request = Request(study, study.factors.cells(where), study.select_methods(methods), targets)
    for cell in request.cells:  # every mistake shows before anything is written
        study.scenario(cell)
    study.check_rows(request.methods)

    scratch = tempfile.TemporaryDirectory(prefix="fastmc-") if out is None else None
    directory = RunDirectory(read_path("out", scratch.name if scratch else out).absolute(), scratch)
    try:
        with directory.writing():
            directory.admit(request)
            with showing_progress(study.name, progress) as bar, ExitStack() as cleanup:
                if workers > 1 and client is None and not processes:
                    cleanup.enter_context(compiling_ahead(request))
                start = functools.partial(_executor, study, workers, processes, client, bar, cleanup)
                Driver(directory, request, functools.cache(start), bar).carry_out()
            directory.drop_outdated()  # again, for a report that was made meanwhile
            results = Results(directory)
            if out is not None:
                _write_summary(results, directory)
    except OSError as error:
        raise RunError(
            f"the run stopped: {error}. Finished work is kept: run the same command to go on"
        ) from error
    return results


def open_run(path: str | Path) -> Results:
    """Open the results in a run directory, finished or not.

    Args:
        path: The `out` of a run.

    Examples:
        >>> import fastmc
        >>> study = fastmc.Study(
        ...     population={"n": 50, "y": {"dist": "normal"}},
        ...     missing={"columns": ["y"], "prop": 0.3},
        ...     analysis={"formula": "y ~ 1"},
        ...     methods={"listwise": {}},
        ... )
        >>> _ = fastmc.run(study, "first", replications=10)
        >>> len(fastmc.open_run("first").estimates())
        20
    """
    return Results(RunDirectory.open(read_path("path", path).absolute()))


def merge(runs: Sequence[str | Path] | str | Path, out: str | Path) -> Results:
    """Join run directories of one study.

    The runs may differ in their levels, methods and replications. Rows that several have must agree, and
    count once. Only `out` is written to, and not at all if the runs do not belong together.

    Args:
        runs: The directories to join.
        out: A new directory, or one that holds a run of that study too.

    Examples:
        >>> import fastmc
        >>> study = fastmc.Study(
        ...     population={"n": 50, "y": {"dist": "normal"}},
        ...     missing={"columns": ["y"], "prop": 0.3},
        ...     analysis={"formula": "y ~ 1"},
        ...     methods={"listwise": {}},
        ... )
        >>> for name in study.methods:
        ...     _ = fastmc.run(study, name, replications=10, methods=name)
        >>> fastmc.merge(["full", "listwise"], "both").summary()["method"].tolist()
        ['full', 'listwise']
    """
    several = runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    paths = [read_path("runs", path).absolute() for path in several]
    if not paths:
        raise InputError("name at least one run directory to merge")
    sources, directory = list(map(RunDirectory.open, paths)), RunDirectory(read_path("out", out).absolute())
    try:
        with directory.writing():
            for source in sources:
                directory.take_in(source)
            directory.commit()
            results = Results(directory)
            _write_summary(results, directory)
    except OSError as error:
        raise RunError(f"the merge stopped: {error}. Nothing is lost: run it again to go on") from error
    return results


def replay(
    path: str | Path,
    where: Mapping[str, Any] | None,
    replication: int,
    study: str | Path | Study | None = None,
) -> Replay:
    """Make one replication's complete and incomplete data again, and return them with its fits.

    Args:
        path: The run directory.
        where: The level of each factor, which picks one cell.
        replication: Its number, from 0.
        study: The study again, if its data came from Python functions: a run directory holds no code.

    Examples:
        >>> import fastmc
        >>> study = fastmc.Study(
        ...     population={"n": 50, "y": {"dist": "normal"}},
        ...     missing={"columns": ["y"], "prop": 0.3},
        ...     analysis={"formula": "y ~ 1"},
        ...     methods={"listwise": {}},
        ... )
        >>> _ = fastmc.run(study, "first", replications=10)
        >>> fastmc.replay("first", {}, 3).incomplete.shape
        (50, 1)
    """
    return replay_replication(
        RunDirectory.open(read_path("path", path)),
        where,
        replication,
        None if study is None else load_study(study),
    )
