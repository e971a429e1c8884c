"""The studies that come with fastmc. This module loads nothing heavy, so listing them is quick."""

from pathlib import Path

from fastmc.errors import unknown

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "builtin").glob("*.toml"))}


def built_in_text(name: str) -> str:
    if name not in BUILT_IN:
        raise unknown("study", name, BUILT_IN)
    return BUILT_IN[name].read_text("utf-8")
