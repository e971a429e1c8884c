"""Every example runs: the code blocks of each page in order, and the scripts in examples/."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
OUTPUT = re.compile(r"^```\n\n```text\n(.*?)^```$", re.DOTALL | re.MULTILINE)  # directly after its code
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]
SCRIPTS = {"findings.py": ["--reps", "3"], "iterative_imputer.py": ["--reps", "4"], "simulator.py": []}

# SLURM is played by two scripts, which start and stop each job on this machine.
SLURM = {
    "sbatch": 'setsid bash -c "$(cat "$1")" >/dev/null 2>&1 </dev/null & echo "Submitted batch job $!"',
    "scancel": 'kill -- "-$1"',
}
LOOPBACK = repr({"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"})


def as_python(language, code):
    if language == "toml":  # a whole file names itself on its first line
        name = re.match(r"# (\S+\.toml)\n", code)
        return f"open({name[1]!r}, 'w').write({code!r})" if name else f"__import__('tomllib').loads({code!r})"
    if language == "python":
        name = re.match(r"# (\w+\.py)\n", code)
        return f"open({name[1]!r}, 'w').write({code!r})" if name else code
    if code.startswith("python3 -m venv"):  # .ci/run runs these, and this test is inside one of them
        return ""
    return f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)"


def run(arguments, folder):
    tools = folder / ".tools"
    tools.mkdir()
    for name, line in SLURM.items():
        (tools / name).write_text(f"#!/bin/bash\n{line}\n")
        (tools / name).chmod(0o755)
    path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {
        "PATH": path,
        "MPLBACKEND": "agg",
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": LOOPBACK,
    }
    with open(folder / ".output", "w+") as output:  # not a pipe, which a background process would hold open
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            timeout=400,
        )
    assert done.returncode == 0, (folder / ".output").read_text()[-3000:]
    return (folder / ".output").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    script = "\n".join(as_python(*block) for block in BLOCK.findall(page.read_text("utf-8")))
    (tmp_path / "page.py").write_text(script, "utf-8")
    printed = run(["page.py"], tmp_path)
    for shown in OUTPUT.findall(page.read_text("utf-8")):
        assert shown in printed


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example(script, tmp_path):
    run([script, *SCRIPTS[script.name]], tmp_path)


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
