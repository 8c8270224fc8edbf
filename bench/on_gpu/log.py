"""What a job finds. It is written at once, so that it outlasts a crash or the deadline."""

import json
from pathlib import Path

import numpy as np

SPOILT = 75  # the exit status of a job that can go on, but only in a new process


class Log:
    def __init__(self, folder, job, quick):
        self.job, self.quick = job, quick
        self._folder = Path(folder, job)
        self._folder.mkdir(exist_ok=True)
        self._rows = self._folder / "rows.jsonl"
        self._rows.touch()

    def row(self, section, bad=False, **cells):
        """A `bad` one is a problem, which the exit status shows."""
        with self._rows.open("a") as file:
            print(json.dumps([section, bad, cells]), file=file)

    def rows(self):
        whole = self._rows.read_text().rpartition("\n")[0]
        return [json.loads(line) for line in whole.splitlines()]

    def keep(self, name, **arrays):
        for part, array in arrays.items():
            np.save(unfinished := self._folder / "unfinished", array)
            unfinished.with_suffix(".npy").rename(self._folder / f"{name}.{part}.kept")

    def arrays(self):
        return {path.stem: np.load(path) for path in sorted(self._folder.glob("*.kept"))}
