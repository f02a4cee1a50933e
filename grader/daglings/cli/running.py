"""`run`."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from daglings.cli.display import say, terminal, warming
from daglings.cli.options import CourseOption, JsonOption, open_course, open_workspace
from daglings.errors import DaglingsError
from daglings.text import count, printable
from daglings.workspace.folder import locate

if TYPE_CHECKING:
    from daglings.player.options import Options
    from daglings.player.play import Play
    from daglings.runtime.outcome import Progress
    from daglings.runtime.scenario import Scenario
    from daglings.views.report import Report

WHEN, TASKS, WORLD = "When", "Tasks (an id, DAG_ID.TASK_ID or a shell pattern)", "Surroundings"
EXERCISE = "With an exercise's id, which plays your answer in the lesson's world"
MARK_STYLES = {"·+": "dim", "[✓○]+": "green", "[✗⊗]+": "red", "[↻⊘]+": "yellow"}
PIPED_WIDTH = 100
Many = list[str] | None


def _option(name: str, metavar: str, panel: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def run(
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", help="A DAG file or folder, a project with dags/, or an exercise's id."),
    ],
    at: Annotated[
        str | None, _option("--at", "MOMENT", WHEN, "Such as 2026-03-01T06:00 (UTC). By default, now.")
    ] = None,
    span: Annotated[
        str | None, _option("--for", "SPAN", WHEN, "Such as 90m, 36h or 7d. By default, up to a day.")
    ] = None,
    trigger: Annotated[Many, _option("--trigger", "DAG_ID", WHEN, "Start a manual run. '*' starts every DAG.")] = None,
    conf: Annotated[str | None, _option("--conf", "JSON", WHEN, "The conf of the manual runs.")] = None,
    fail: Annotated[Many, _option("--fail", "TASK[=N]", TASKS, "Make every try fail, or the first N.")] = None,
    slow: Annotated[Many, _option("--slow", "TASK=SPAN", TASKS, "Make it take that long.")] = None,
    stand_in: Annotated[
        Many, _option("--stand-in", "TASK[=JSON]", TASKS, "Succeed without its code, and return this.")
    ] = None,
    answer: Annotated[Many, _option("--answer", "TASK=OPTION", TASKS, "Answer it when it waits for a person.")] = None,
    var: Annotated[Many, _option("--var", "KEY=VALUE", WORLD, "Set a Variable.")] = None,
    conn: Annotated[Many, _option("--conn", "ID=URI", WORLD, "Add a connection, as a URI or as JSON.")] = None,
    pool: Annotated[Many, _option("--pool", "NAME=SLOTS", WORLD, "Add a pool.")] = None,
    env: Annotated[Many, _option("--env", "NAME=VALUE", WORLD, "Set an environment variable.")] = None,
    world: Annotated[
        str | None, _option("--world", "EXERCISE", WORLD, "Borrow an exercise's files and connections.")
    ] = None,
    seed: Annotated[int, _option("--seed", "N", WORLD, "Get other random numbers.")] = 0,
    limit: Annotated[Many, _option("--limit", "NAME=N", WORLD, "Raise a limit, such as task_attempts=50000.")] = None,
    arg: Annotated[Many, _option("--arg", "WORD", EXERCISE, "Pass an argument to its shell script.")] = None,
    example: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Play that example of the lesson.", rich_help_panel=EXERCISE),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show every run's tasks and output.")] = False,
    as_json: JsonOption = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write it all as one web page.")] = None,
    unconfined: Annotated[bool, typer.Option("--unconfined", help="Play though the kernel cannot confine.")] = False,
    course: CourseOption = None,
) -> None:
    """Play your own DAGs on a real scheduler, with a fast clock and no network.

    Exits with 0 if all files loaded and no run failed, 1 if not, 2 on wrong usage or a fault of daglings.
    """
    from daglings.documents import write_whole
    from daglings.player.flags import read_flags

    single = {"--at": at, "--for": span, "--conf": conf, "--seed": str(seed)}
    given = {"--trigger": trigger, "--fail": fail, "--slow": slow, "--stand-in": stand_in, "--answer": answer}
    given |= {"--var": var, "--conn": conn, "--pool": pool, "--env": env, "--arg": arg, "--limit": limit}
    given |= {flag: [value] for flag, value in single.items() if value is not None}
    options = replace(read_flags(given), world=world, unconfined=unconfined)
    if html and (html.suffix.lower() not in (".html", ".htm") or html.is_dir()):
        raise DaglingsError(f"--html takes the name of the page to write, which ends in .html, and not {html}.")
    report = report_of(_play(path, options, example, course))
    if html:
        from daglings.views.report_page import page

        write_whole(html, page(report).encode())
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    else:
        show_report(report, verbose)
        if html:
            say(f"Wrote {html}.")
    raise typer.Exit(0 if report.ok else 1)


def _play(path: Path, options: "Options", example: int | None, course: Path | None) -> "Play":
    from daglings.player.experiments import Experiment
    from daglings.player.play import Play

    is_an_id = (root := locate()) and str(path) in open_course(course).ids
    is_another_path = root and path.exists() and path.resolve().parent != (root / "exercises").resolve()
    if example is None and (is_another_path or not is_an_id):
        return Play.of_path(path, options, lambda: open_course(course))
    if options.world:
        raise DaglingsError("An exercise is played in its own world. Leave out --world, or name the file by its path.")
    workspace = open_workspace(course)
    exercise = workspace.course.exercise(str(path))
    if example is None:
        return Experiment.of_answer(exercise, workspace.work(exercise), options)
    if example > len(examples := exercise.examples()):
        raise DaglingsError(f"The lesson of {exercise.id} has {count(len(examples), 'example')}.")
    return Experiment.of_example(exercise, examples[example - 1], workspace.work(exercise), options)


def report_of(play: "Play") -> "Report":
    from daglings.runtime import AIRFLOW

    with nullcontext() if AIRFLOW.is_warm() else warming():
        play.require_confinement()
    with play.stopping_at_ctrl_c(), _progress() as play.on_progress:
        return play.report()


@contextmanager
def _progress() -> "Iterator[Callable[[Scenario, Progress], None]]":
    """On standard error, and only in a terminal."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.SpinnerColumn(), progress.BarColumn(20), progress.TextColumn("{task.description}"))
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        line = bar.add_task("Parsing", total=None)

        def show(scenario: "Scenario", reached: "Progress") -> None:
            if scenario.duration:
                text = f"{reached.now:%Y-%m-%d %H:%M}, {count(reached.attempts, 'attempt')}. Ctrl-C stops here."
                bar.update(line, description=text, total=1, completed=(reached.now - scenario.now) / scenario.duration)

        yield show


def show_report(report: "Report", verbose: bool = False) -> None:
    from daglings.views.terminal import lines

    console = terminal()
    for line in lines(report, shutil.get_terminal_size().columns if console else PIPED_WIDTH, verbose=verbose):
        if console and line.style == "timeline":
            from rich.text import Text

            row = Text(" " * line.indent + printable(line.text), no_wrap=True, overflow="crop")
            for pattern, style in MARK_STYLES.items():
                row.highlight_regex(pattern, style)
            console.print(row)
        else:
            say(printable(line.text), line.style, line.indent)
