"""Imports point one way."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "fastmc"
LAYERS = [
    ["cli"],
    ["applied"],
    ["results", "engine"],
    ["study"],
    ["populations", "missingness", "methods"],
    ["tables"],
    ["data"],
]


@pytest.mark.parametrize("depth", range(len(LAYERS)))
def test_a_package_imports_only_those_below_it(depth):
    for package in LAYERS[depth]:
        text = "".join(path.read_text("utf-8") for path in (SOURCE / package).rglob("*.py"))
        imported = set(re.findall(r"^\s*(?:from|import) fastmc\.(\w+)", text, re.MULTILINE)) - {package}
        above = {name for layer in LAYERS[: depth + 1] for name in layer}
        assert not imported & above
