"""A real Dask scheduler and worker processes, on loopback only."""

import json
import subprocess
import sys
import time

from distributed import Client


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Cluster:
    def __init__(self, folder):
        self.folder, self.workers, self._processes = folder, [], []

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)
        return self

    def __exit__(self, *error):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        line = [sys.executable, "-m", "dask", *map(str, arguments), *loopback]
        self._processes.append(subprocess.Popen(line, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self._processes[-1]

    def add_worker(self):
        self.workers.append(self._start("worker", self.address, "--nthreads", 1, "--no-nanny"))
        wait_until(lambda: len(self.client.nthreads()) == len(self.workers))
