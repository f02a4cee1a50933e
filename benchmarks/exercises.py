"""Every exercise, with its solution."""

import sys
import time
from pathlib import Path
from statistics import median

import nbformat
from nbclient import NotebookClient

from benchmarks.measuring import Bench, typical
from daglings.course.model import Exercise, Quiz
from tests.conftest import right_answers


def _exercises(bench: Bench) -> list[Exercise]:
    return [item for item in bench.course.items if isinstance(item, Exercise)]


def measure_warm(bench: Bench) -> None:
    seconds = {}
    for exercise in _exercises(bench):
        seconds[exercise.id] = typical(lambda each=exercise: bench.check(each), 3)
        bench.report(f"`{exercise.id}`, warm", seconds[exercise.id])
    bench.report("The median exercise, warm", median(seconds.values()), 10)
    bench.report("The slowest exercise, warm", max(seconds.values()), 2)


def measure_plays(bench: Bench) -> None:
    workspace = solved_workspace(bench)

    def play(*arguments: object) -> float:
        return bench.daglings("run", *arguments, cwd=workspace, codes=(0, 1))  # Some examples show a failure.

    play(bench.cleanup.id)
    numbered = [(each.id, number) for each in _exercises(bench) for number, _ in enumerate(each.examples(), 1)]
    for kind, seconds in {
        "lesson example": [play(item_id, "--example", number) for item_id, number in numbered],
        "model answer": [play(each.id) for each in _exercises(bench)],
    }.items():
        bench.report(f"Playing the median {kind}, warm", median(seconds))
        bench.report(f"Playing the slowest {kind}, warm", max(seconds))


def measure_cold(bench: Bench) -> None:
    for exercise in _exercises(bench):
        bench.daglings("stop")
        bench.report(f"`{exercise.id}`, cold", bench.check(exercise), baseline=bench.baseline + bench.migration)


def solved_workspace(bench: Bench) -> Path:
    workspace = bench.folder / "whole-course" / "student"
    bench.daglings("init", workspace)
    for exercise in _exercises(bench):
        (workspace / "exercises" / exercise.id / exercise.file).write_text(bench.unseen(exercise.solution() or ""))
    quizzes = (item for item in bench.course.items if isinstance(item, Quiz))
    (workspace / "answers.toml").write_text("".join(map(right_answers, quizzes)))
    return workspace


def measure_whole_course(bench: Bench) -> None:
    workspace = solved_workspace(bench)
    bench.daglings("stop")
    with bench.watching_memory(every=0.2) as megabytes:
        seconds = bench.daglings("check", cwd=workspace)
    bench.require(f"One student's whole course, cold: {seconds:.0f} s", seconds <= 180, "180 s")
    bench.require(f"Its peak memory: {max(megabytes)} MB", max(megabytes) <= 768, "768 MB")
    for interface, seconds in {
        "plain `pytest`": bench.run(sys.executable, "-m", "pytest", cwd=workspace),
        "notebooks in one kernel": _run_notebooks(workspace),
        "`grade`": bench.daglings("grade", workspace.parent, "--out", bench.folder / "whole-course-out"),
    }.items():
        report_course(bench, f"{interface}, warm", seconds)


def report_course(bench: Bench, interface: str, seconds: float) -> None:
    bench.report(f"Per exercise, the whole course through {interface}", seconds / len(_exercises(bench)))


def _run_notebooks(workspace: Path) -> float:
    """An untouched cell checks the file beside it."""
    notebook, *others = (nbformat.read(path, as_version=4) for path in workspace.glob("exercises/*/*.ipynb"))
    notebook.cells = [
        cell for each in (notebook, *others) for cell in each.cells if not cell.source.startswith(("%play", "%%play"))
    ]
    started = time.perf_counter()
    quiet = ["--IPKernelApp.log_level=ERROR", "--HistoryManager.enabled=False"]
    NotebookClient(notebook, resources={"metadata": {"path": workspace}}, extra_arguments=quiet).execute()
    return time.perf_counter() - started
