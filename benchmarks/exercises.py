"""Every exercise, with its solution."""

from statistics import median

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


def measure_cold(bench: Bench) -> None:
    for exercise in _exercises(bench):
        bench.daglings("stop")
        bench.report(f"`{exercise.id}`, cold", bench.check(exercise), baseline=bench.baseline + bench.migration)


def measure_whole_course(bench: Bench) -> None:
    workspace = bench.folder / "whole-course"
    bench.daglings("init", workspace)
    for exercise in _exercises(bench):
        (workspace / "exercises" / exercise.id / exercise.file).write_text(exercise.solution() or "")
    quizzes = (item for item in bench.course.items if isinstance(item, Quiz))
    (workspace / "answers.toml").write_text("".join(map(right_answers, quizzes)))
    bench.daglings("stop")
    with bench.watching_memory(every=0.1) as megabytes:
        seconds = bench.daglings("check", cwd=workspace)
    bench.require(f"One student's whole course, cold: {seconds:.0f} s", seconds <= 180, "180 s")
    bench.require(f"Its peak memory: {max(megabytes)} MB", max(megabytes) <= 768, "768 MB")
