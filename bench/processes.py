"""Measuring a whole Python process."""

import subprocess
import sys

# The kernel's own high-water mark. getrusage would start from that of the process that forked this one.
_PEAK = "print(next(int(line.split()[1]) for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def peak_megabytes(code):
    """The peak resident memory of a new interpreter that runs `code`. Linux only."""
    return int(subprocess.check_output([sys.executable, "-c", f"{code}\n{_PEAK}"]).split()[-1]) * 1024 / 1e6
