"""Measuring a whole Python process, and asking one of R."""

import contextlib
import shutil
import subprocess
import sys

import numpy as np
import pytest

# The kernel's own high-water mark. getrusage would start from that of the process that forked this one.
_PEAK = "print(next(int(line.split()[1]) for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def peak_megabytes(code):
    """The peak resident memory of a new interpreter that runs `code`. Linux only."""
    return int(subprocess.check_output([sys.executable, "-c", f"{code}\n{_PEAK}"]).split()[-1]) * 1024 / 1e6


@contextlib.contextmanager
def r_server(package, script, folder, *arguments):
    """A function that sends the script a line, and returns the numbers that it prints in answer."""
    check = ["Rscript", "-e", f"library({package})"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        pytest.skip(f"needs Rscript with the {package} package")
    (folder / "server.R").write_text(script)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["Rscript", "server.R", *arguments], cwd=folder, **pipes) as server:

        def ask():
            print(file=server.stdin, flush=True)
            return np.array(server.stdout.readline().split(), float)

        yield ask
