"""The commands for a user's own data."""

import functools
import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fastmc
from fastmc.cli import trials
from fastmc.errors import InputError


def _option(kind: Any, metavar: str, meaning: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=meaning)]


READING = {
    "missing": _option(list[str], "CODE", "Another code for a missing value, such as -99. Repeatable."),
    "text": _option(list[str], "COLUMN", "Keep this column as text. Repeatable."),
    "keep": _option(list[str], "WORD", "A word such as NA that is a real value here. Repeatable."),
    "sheet": _option(str, "NAME", "A workbook's sheet, by name or by number from 1."),
    "separator": _option(str, "CHAR", "One character, tab or space."),
    "decimal": _option(str, "MARK", "The decimal mark: . or ,"),
    "encoding": _option(str, "NAME", "Such as cp1250 or shift_jis."),
    "header": _option(int, "LINE", "The line of the column names, from 1."),
    "first_case": _option(int, "LINE", "The line where the data start, below questions or units."),
    "last_case": _option(int, "LINE", "The line where the data end, above totals or notes."),
    "merge_case": Annotated[
        bool | None, Option("--merge-case", help="Merge labels that differ only in case.")
    ],
}

_PLACES = ("sheet", "header", "first_case", "last_case")  # in one file, so they say nothing of another
_KNOWING = {
    "derived": _option(list[str], "COLUMN=FORMULA", "Such as 'bmi=weight/height^2'. Repeatable."),
    "bounds": _option(list[str], "COLUMN=LOW,HIGH", "Such as sleep=0,24 or income=0,inf. Repeatable."),
    "applies": _option(list[str], "COLUMN=RULE", "Where it has a value, as in 'pack=smokes==1'. Repeatable."),
    "by": _option(list[str], "COLUMN", "Impute its groups apart. Repeatable."),
    "ignore": _option(str, "RULE", "The rows that are imputed but inform no model."),
    "compatible": Annotated[
        bool | None, Option("--compatible/--no-compatible", help="Suit the imputations to the analysis.")
    ],
}

File = Annotated[Path, Argument(metavar="FILE", help="CSV, TSV, Excel, Parquet, Stata or SPSS.")]
Count = Annotated[int | None, Option("--m", metavar="M", help="Imputations; 20 by default.")]
Seed = Annotated[int | None, Option(metavar="S", help="By default a new seed, which is printed.")]
Iterations = Annotated[int | None, Option(metavar="N", help="Sweeps of each chain; by default 5 or more.")]
Workers = Annotated[int | None, Option(metavar="N", help="Chains that run at once.")]
Imputers = Annotated[
    list[str] | None, Option(metavar="[COLUMN=]NAME", help="Such as pmm or cart. Repeatable.")
]
Family = Annotated[str | None, Option(metavar="F", help="Such as logit, poisson or ordinal.")]
Categorical = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Its numbers are labels. Repeatable.")
]
Deltas = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=X", help="Shift its imputations; or as in 'y=-1 where arm==1'. Repeatable."),
]


def with_options(options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options, which it takes as **reading."""
    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in options.items()
    ]

    def extend(command: Callable[..., None]) -> Callable[..., None]:
        own = list(inspect.signature(command).parameters.values())[:-1]
        wrapper: Any = functools.wraps(command)(lambda **options: command(**options))
        wrapper.__signature__ = inspect.Signature([*own, *more])
        return wrapper

    return extend


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def pairs(option: str, entries: list[str] | None, has_formula: bool = False) -> dict[str, str] | None:
    for entry in entries or ():
        if "=" not in entry:
            raise InputError(f"{option} takes COLUMN=VALUE; got {entry!r}")
    split = str.partition if has_formula else str.rpartition
    return {
        name.strip(): value.strip() for name, _, value in (split(entry, "=") for entry in entries or ())
    } or None


def _imputers(entries: list[str] | None) -> dict[str, str] | None:
    """A name alone is for every column."""
    return pairs("--imputer", [entry if "=" in entry else f".={entry}" for entry in entries or ()])


def _take_knowledge(reading: dict[str, Any]) -> dict[str, Any]:
    """Remove the options of `_KNOWING`, and return them as `mice` takes them."""
    known = {name: reading.pop(name) for name in _KNOWING}
    for name in ("derived", "applies"):
        known[name] = pairs(f"--{name}", known[name], has_formula=True)
    if bounds := pairs("--bounds", known["bounds"]):
        known["bounds"] = {
            name: [end.strip() or None for end in text.split(",")] for name, text in bounds.items()
        }
    return given(**known)


def method_option(entry: str) -> tuple[str, Any]:
    """The value is TOML, or else text, since a shell takes the quotes off."""
    name, equals, value = (part.strip() for part in entry.partition("="))
    if not equals or name in ("formula", "data", "family", "method"):
        raise InputError(f"--option takes NAME=VALUE, with an option of the method; got {entry!r}")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value


@with_options(_KNOWING | trials.TRIAL | READING)
def impute(
    file: File,
    out: Annotated[Path, Option(metavar="FILE", help=".csv, .tsv, .parquet, .dta or .sav.")],
    m: Count = None,
    seed: Seed = None,
    iterations: Iterations = None,
    imputer: Imputers = None,
    delta: Deltas = None,
    donors: Annotated[int | None, Option(metavar="K", help="Donors for lrd and pmm; 5 by default.")] = None,
    formula: Annotated[str | None, Option(metavar="TEXT", help="The analysis to come.")] = None,
    family: Family = None,
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="Its schools, patients or sites get random effects.")
    ] = None,
    categorical: Categorical = None,
    carry: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave it as it is, holes and all. Repeatable.")
    ] = None,
    use: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="Model it, though it looks like an ID or a date, or beside --reference."
        ),
    ] = None,
    workers: Workers = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace --out, whatever it holds.")] = False,
    **reading: Any,
) -> None:
    """Impute a file, and write the data and every imputation in one long table."""
    from fastmc.cli.earlier_output import check_replaceable
    from fastmc.files.packages import PACKAGES
    from fastmc.files.reading import GRID_READERS, read_file
    from fastmc.files.writing import SUFFIXES, check_writable

    file, out = file.expanduser(), out.expanduser()
    check_writable(out, [*SUFFIXES, *PACKAGES])
    if out.exists() and file.exists() and out.samefile(file):
        raise InputError(f"--out {out} is the input file; choose another name")
    options = given(m=m, seed=seed, iterations=iterations, donors=donors, formula=formula, workers=workers)
    options |= given(categorical=categorical, carry=carry, use=use, family=family) | _take_knowledge(reading)
    options |= given(methods=_imputers(imputer), delta=trials.read_deltas(delta), cluster=cluster)
    options |= trials.take_trial(reading)
    if carry and file.suffix.lower() in GRID_READERS:  # as a number, the code 250.10 would come back as 250.1
        reading["text"] = [*(reading.get("text") or ()), *carry]
    try:
        table = read_file(file, **given(**reading))
    except InputError as error:
        if any(f"--text column {name!r}" in str(error) for name in carry or ()):
            raise InputError(str(error).replace("--text", "--carry", 1)) from None
        raise
    if not overwrite:
        check_replaceable(out, trials.as_written(table.frame, options))
    modelled = set(table.frame.columns) - set(carry or ())
    table.check(
        modelled, "A column that need not be imputed or predict others can be given as --carry COLUMN."
    )
    imputed = fastmc.mice(table.frame, **options)
    notes = imputed.write(out)
    print(imputed, f"Wrote {out}", *notes, sep="\n")


@with_options(_KNOWING | trials.TRIAL | READING)
def fit(
    file: File,
    formula: Annotated[str, Argument(metavar="FORMULA", help="As in 'y ~ x1 + x2'.")],
    family: Family = None,
    method: Annotated[
        str, Option(metavar="M", help="Such as listwise, mice, mmrm, fiml, ipw, fil or heckman.")
    ] = "listwise",
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Sampling weights.")] = None,
    se: Annotated[str | None, Option(metavar="robust", help="Sandwich standard errors (HC1).")] = None,
    cluster: Annotated[
        str | None, Option(metavar="COLUMN", help="Cluster-robust errors; two-level mice.")
    ] = None,
    selection: Annotated[str | None, Option(metavar="TERMS", help="Heckman's selection equation.")] = None,
    missingness: Annotated[
        str | None, Option(metavar="TERMS", help="The second model of il, fil, ipw and aipw.")
    ] = None,
    auxiliary: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Only these help to impute. Repeatable.")
    ] = None,
    pooling: Annotated[
        str | None, Option(metavar="bootstrap", help="Impute M / 2 resamples twice each; M is then 200.")
    ] = None,
    m: Count = None,
    seed: Seed = None,
    iterations: Iterations = None,
    imputer: Imputers = None,
    delta: Deltas = None,
    categorical: Categorical = None,
    ordered: Annotated[
        list[str] | None, Option(metavar="COLUMN=LOW,...", help="Its labels from the lowest. Repeatable.")
    ] = None,
    option: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Any other option of the method, as in a study file. Repeatable."),
    ] = None,
    workers: Workers = None,
    level: Annotated[float | None, Option(metavar="P", help="Of the intervals; 0.95 by default.")] = None,
    test: Annotated[
        list[str] | None, Option(metavar="TERMS", help="Test them jointly, as in 'g + g:x'. Repeatable.")
    ] = None,
    contrast: Annotated[
        list[str] | None, Option(metavar="SUM", help="Of coefficients, as in 'a - 0.5 * b'. Repeatable.")
    ] = None,
    marginal: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Its marginal effect; or as in dose=0,10. Repeatable."),
    ] = None,
    ratios: Annotated[bool, Option("--ratios", help="Show odds, rate or hazard ratios.")] = False,
    cov: Annotated[bool, Option("--cov", help="Show the covariance matrix.")] = False,
    r_squared: Annotated[bool, Option("--r-squared", help="Show the share of variance explained.")] = False,
    predict: Annotated[Path | None, Option(metavar="FILE", help="Predict the outcome in its rows.")] = None,
    precision: Annotated[
        float | None, Option(metavar="CV", help="Show the M at which SEs vary by this share, such as 0.05.")
    ] = None,
    sweep: trials.Swept = None,
    term: trials.Term = None,
    where: trials.Where = None,
    deltas: trials.Shifts = None,
    **reading: Any,
) -> None:
    """Fit a regression to a file with missing values. The exit code is 1 if the fit fails."""
    from fastmc.cli import inference
    from fastmc.cli.needed_columns import without_unreadable
    from fastmc.cli.orders import with_orders
    from fastmc.files.reading import read_file

    options = given(selection=selection, missingness=missingness, auxiliary=auxiliary, workers=workers)
    options |= given(m=m, seed=seed, iterations=iterations, categorical=categorical)
    options |= given(methods=_imputers(imputer), delta=trials.read_deltas(delta))
    options |= given(weights=weights, se=se, cluster=cluster, level=level, pooling=pooling)
    options |= _take_knowledge(reading) | trials.take_trial(reading) | dict(map(method_option, option or ()))
    formula, data, notes = without_unreadable(read_file(file, **given(**reading)), formula, method, options)
    spelling = {name: value for name, value in reading.items() if name not in _PLACES}
    new = read_file(predict, **given(**spelling)) if predict else None
    data = with_orders(data, pairs("--ordered", ordered, has_formula=True) or {})
    asked = inference.Questions(test, contrast, marginal, ratios, cov, r_squared, new, precision)
    if swept := trials.sweep_options(sweep, term, where, deltas):
        if any(asked) or method not in ("mice", "heckman"):
            raise InputError("--sweep needs --method mice, and shows only the term at each delta")
        found = fastmc.delta_sweep(formula, data, family=family, method=method, **swept, **options)
        found.notes += notes
        print(found)
        return
    estimates = fastmc.fit(formula, data, family, method, **options)
    estimates.notes += notes
    print(estimates)
    if estimates.status not in ("ok", "boundary"):
        raise InputError(f"the fit has the status {estimates.status}")
    for answer in inference.answers(estimates, asked):
        print(f"\n{answer}")
