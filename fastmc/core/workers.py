"""How many threads or processes to use."""

from dask.system import CPU_COUNT

from fastmc.errors import whole_number

MOST_WORKERS = 1024


def worker_count(asked: int | None) -> int:
    """By default, every core that this process is allowed."""
    return CPU_COUNT if asked is None else whole_number("workers", asked, 1, MOST_WORKERS)
