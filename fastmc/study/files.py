"""Study files. They are data: reading or running one executes nothing from it."""

import functools
import os
import tomllib
from pathlib import Path

from fastmc.errors import InputError, unknown
from fastmc.study.catalogue import BUILT_IN
from fastmc.study.study import Study

MOST_BYTES = 5_000_000
_REQUIRED = ("population", "analysis", "methods")
_KEYS = ("name", "description", "seed", "replications", "grid", "missing", *_REQUIRED)


def load_study(source: str | Path | Study) -> Study:
    """A built-in study by its name, or the study in a TOML file."""
    if isinstance(source, Study):
        return source
    if isinstance(source, str) and source in BUILT_IN:
        return _built_in(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a study is a name, a path or a fastmc.Study, not a {type(source).__name__}")
    if not Path(source).is_file():
        raise unknown("study", str(source), [*BUILT_IN, "or the path of a TOML file"])
    return _read(Path(source), Path(source).parent)


@functools.cache
def _built_in(name: str) -> Study:
    return _read(BUILT_IN[name], None)


def _read(path: Path, folder: Path | None) -> Study:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: a study file may have at most {MOST_BYTES:,} bytes")
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: a TOML file must be saved as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    for key in fields:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    for key in _REQUIRED:
        if key not in fields:
            raise InputError(
                f"{path}: the section {key!r} is required; `fastmc studies NAME` prints an example"
            )
    return Study(**{"name": path.stem, **fields}, folder=folder)
