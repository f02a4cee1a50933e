"""Runs whole processes, and prints each figure as a Markdown row."""

import itertools
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from daglings.course.loading import Course
from daglings.course.model import Exercise

DAGLINGS = Path(sys.executable).with_name("daglings")


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.course = Course()
        self.cleanup = self.course.exercise("db-cleanup")
        self.baseline = self.migration = 0.0
        self.missed: list[str] = []
        self.figures: dict[str, float] = {}
        self._numbers = itertools.count()

    def __enter__(self) -> "Bench":
        for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
            del os.environ[name]  # The peers would use the user's own Airflow.
        os.environ["TMPDIR"] = str(self.folder)  # Warm processes of its own.
        print("| What | Seconds | Times faster than the baseline | Target |\n|---|--:|--:|---|")
        return self

    def __exit__(self, *_: object) -> None:
        self.daglings("stop")

    def run(self, *command: object, cwd: Path | None = None, codes: tuple[int, ...] = (0,), **variables: str) -> float:
        started = time.perf_counter()
        done = subprocess.run(
            list(map(str, command)), cwd=cwd or self.folder, env=os.environ | variables, capture_output=True, text=True
        )
        if done.returncode not in codes:
            raise RuntimeError(f"{command} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return time.perf_counter() - started

    def daglings(self, *arguments: object, cwd: Path | None = None, codes: tuple[int, ...] = (0,)) -> float:
        return self.run(DAGLINGS, *arguments, cwd=cwd, codes=codes)

    def unseen(self, text: str) -> str:
        return f"{text}# {next(self._numbers)}\n"

    def check(self, exercise: Exercise, text: str | None = None) -> float:
        file = self.folder / f"unseen{exercise.suffix}"
        file.write_text(self.unseen(text or exercise.solution() or ""))
        return self.daglings("check", exercise.id, "--file", file)

    def report(self, what: str, seconds: float, at_least: float = 0, baseline: float = 0) -> None:
        ratio = (baseline or self.baseline or seconds) / seconds
        self.figures[what] = seconds
        target = self._verdict(what, ratio >= at_least, f"{at_least:g} times") if at_least else ""
        print(f"| {what} | {seconds:.2f} | {ratio:.1f} | {target} |", flush=True)

    def require(self, what: str, holds: bool, target: str) -> None:
        print(f"| {what} | | | {self._verdict(what, holds, target)} |", flush=True)

    def _verdict(self, what: str, holds: bool, target: str) -> str:
        self.missed += [] if holds else [what]
        return f"{target}: {'met' if holds else 'MISSED'}"

    def processes(self) -> Iterator[psutil.Process]:
        """The commands that we started, the warm processes, and everything below them."""
        roots = psutil.Process().children()
        for path in (path for place in ("", "tmp*/tmp/") for path in self.folder.glob(f"{place}daglings-*/*/*.pid")):
            with suppress(psutil.Error, ValueError):
                roots.append(psutil.Process(int(path.read_text())))
        for root in roots:
            with suppress(psutil.Error):
                yield from (root, *root.children(recursive=True))

    @contextmanager
    def watching_memory(self, every: float) -> Iterator[list[int]]:
        """Samples of all the processes' proportional memory, in MB."""
        samples, over = [0], threading.Event()

        def sample() -> None:
            while not over.wait(every):
                total = 0
                for process in set(self.processes()):
                    with suppress(psutil.Error):
                        total += process.memory_full_info().pss
                samples.append(total >> 20)

        watcher = threading.Thread(target=sample)
        watcher.start()
        try:
            yield samples
        finally:
            over.set()
            watcher.join()


def typical(measurement: Callable[[], float], times: int) -> float:
    return median(measurement() for _ in range(times))
