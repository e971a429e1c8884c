"""Print fastmc's dependencies as pip requirements, each pinned to its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path


def pinned(requirement: str) -> str:
    bounded = re.fullmatch(r"([\w.-]+)>=([\d.]+)(,<[\d.]+)?", requirement)
    if bounded is None:
        raise SystemExit(
            f"write the dependency {requirement!r} as NAME>=VERSION, so that its bound is tested"
        )
    return f"{bounded[1]}=={bounded[2]}"


project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
print(*map(pinned, project["dependencies"]), sep="\n")
