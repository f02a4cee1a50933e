"""A report as lines of text."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from daglings.text import count, listed
from daglings.views import report_parts as parts
from daglings.views.pictures import mark
from daglings.views.report import Dag, Remark, Report, Run, TaskInstance, tally
from daglings.views.timeline import Timeline

MOST_DAGS, MOST_RUNS, MOST_TASKS, MOST_LINES, MOST_ALIKE, LONGEST_LINE, LONGEST_LANE = 3, 8, 25, 6, 3, 200, 36
STATE_STYLES = {"success": "green", "failed": "red", "upstream_failed": "yellow", "up_for_retry": "yellow"}
LEVEL_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
STAND_IN_MARKS = {"success": "○", "failed": "⊗", "up_for_retry": "⊗"}


class Line(NamedTuple):
    text: str
    style: str = ""
    indent: int = 0


def lines(report: Report, width: int, *, verbose: bool) -> Iterator[Line]:
    """The findings come last, where they stay on the screen."""
    runs = parts.runs_by_dag(report)
    in_detail = verbose or len(report.dags) <= MOST_DAGS
    if not in_detail:
        yield from _table(report, runs)
    if len(report.dags) > MOST_DAGS:
        yield from _timeline(parts.overview(report), width)
    for dag in report.dags if in_detail else ():
        yield from _dag(report, dag, runs[dag.dag_id], width, verbose)
    for each in report.printed:
        yield Line("")
        yield Line(each.source, "bold")
        yield from _excerpt([f"│ {line}" for line in each.lines], "", verbose or not report.dags, indent=2)
    yield from _findings(report.findings, verbose)
    if not report.dags and (report.ok or report.printed or report.path.endswith((".sh", ".cfg"))):
        yield from [] if report.printed or report.findings else [Line("It ran, and printed nothing.")]
        return
    yield Line("")
    summary = f"{count(len(report.dags), 'DAG')}, {count(len(report.runs), 'run')}"
    yield Line(
        f"{summary}: {report.tally}." if report.runs else f"{summary}.", "bold green" if report.ok else "bold red"
    )
    yield Line(f"Played from {parts.clock(report.at)} UTC. To repeat it: `{parts.repeat_options(report)}`", "dim")
    if not verbose and len(report.runs) > parts.FEW_RUNS:
        yield Line("For every run's tasks and output, add `--verbose` or `--html FILE`.", "dim")


def _table(report: Report, runs: dict[str, list[Run]]) -> Iterator[Line]:
    rows = [("DAG", "Runs", "Next tick")]
    for dag in report.dags:
        upcoming = parts.clock(dag.next_ticks[0].run_after) if dag.next_ticks else ""
        rows.append((dag.dag_id, tally(runs[dag.dag_id]), upcoming))
    widths = [max(len(row[column]) for row in rows) for column in range(2)]
    for index, (name, states, upcoming) in enumerate(rows):
        style = "red" if "failed" in states else "dim" if states == "no runs" else "" if index else "bold"
        yield Line(f"{name:{widths[0]}}  {states:{widths[1]}}  {upcoming}".rstrip(), style)


def _dag(report: Report, dag: Dag, runs: list[Run], width: int, verbose: bool) -> Iterator[Line]:
    yield Line("")
    yield Line(f"{dag.dag_id}  ({dag.file}, {count(len(dag.tasks), 'task')}, schedule: {dag.schedule})", "bold")
    shown = runs if verbose else sorted(runs, key=lambda run: run.state != "success")[-MOST_RUNS:]
    if len(shown) < len(runs):
        yield Line(f"{count(len(runs), 'run')}: {tally(runs)}. Among them:", indent=2)
    for run in sorted(shown, key=lambda run: run.run_after):
        yield Line(
            f"{mark(run.state)} {run.run_id}  {run.state}  {run.took}".rstrip(), STATE_STYLES.get(run.state, ""), 2
        )
    if dag.next_ticks:
        yield Line(f"Next ticks (UTC): {', '.join(parts.clock(tick.run_after) for tick in dag.next_ticks)}", indent=2)
    yield from _timeline(parts.timeline(report, dag, runs), width)
    for run in runs if verbose or len(report.runs) <= parts.FEW_RUNS or not runs else [parts.telling_run(runs)]:
        yield Line("")
        yield Line(f"Tasks of {run.run_id}", "bold", 2)
        tasks = run.tasks if verbose else _chosen(run.tasks)
        for task in tasks:
            yield from _task(task, verbose)
        if len(tasks) < len(run.tasks):
            yield Line(f"… and {len(run.tasks) - len(tasks):,} more, which `--verbose` shows", "dim", 2)


def _chosen(tasks: list[TaskInstance]) -> list[TaskInstance]:
    """In their order, and failed ones before any other."""
    kept = sorted(range(len(tasks)), key=lambda index: tasks[index].state != "failed")[:MOST_TASKS]
    return [tasks[index] for index in sorted(kept)]


def _task(task: TaskInstance, verbose: bool) -> Iterator[Line]:
    sign = STAND_IN_MARKS.get(task.state or "", "◌") if task.stand_in else mark(task.state)
    notes = [task.state or "not run"]
    notes += [f"try {task.try_number}"] if task.try_number > 1 else []
    notes += ["a stand-in, not its own code"] if task.stand_in else []
    yield Line(f"{sign} {task.name}  {', '.join(notes)}", STATE_STYLES.get(task.state or "", ""), 2)
    for name, value in parts.filled(task.rendered).items():
        yield from _excerpt(f"{name} = {value.strip()}".splitlines(), "dim", verbose)
    for attempt in task.attempts if verbose else task.attempts[-1:]:
        if verbose and len(task.attempts) > 1:
            yield Line(f"try {attempt.try_number} at {parts.clock(attempt.started)}: {attempt.state}", "dim", 6)
        printed = "\n".join([*attempt.output, *([attempt.error] if attempt.error and not attempt.stand_in else [])])
        yield from _excerpt([f"│ {line}" for line in printed.splitlines()], "", verbose)
    for name, value in parts.filled(task.xcoms).items():
        yield from _excerpt(f"XCom {name} = {value}".splitlines(), "dim", verbose)


def _excerpt(text: list[str], style: str, verbose: bool, indent: int = 6) -> Iterator[Line]:
    if not verbose and len(text) > MOST_LINES:
        text = [*text[:2], f"… {len(text) - MOST_LINES + 1:,} more lines", *text[3 - MOST_LINES :]]
    for line in text:
        yield Line(line if verbose or len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}…", style, indent)


def _timeline(timeline: Timeline | None, width: int) -> Iterator[Line]:
    if not timeline:
        return
    margin = min(max(len(lane.name) for lane in timeline.lanes), LONGEST_LANE)
    columns = min(max(width - margin - 5, 30), 96)
    (_, first), (_, last) = timeline.labels(1)
    yield Line("")
    yield Line(f"{'':{margin}}  {first}{last:>{columns - len(first)}}", "dim", 2)
    legend: dict[str, None] = {}
    for lane in timeline.lanes:
        row = ""
        for cell in timeline.cells(lane, columns):
            sign = "·" if not cell else STAND_IN_MARKS.get(cell[0], "◌") if cell[1] else mark(cell[0])
            row += sign
            if cell:
                legend[f"{sign} {'stand-in: ' if cell[1] else ''}{cell[0]}"] = None
        name = lane.name
        name = name if len(name) <= margin else f"{name[: margin // 2 - 1]}…{name[-(margin // 2) :]}"
        yield Line(f"{name:{margin}}  {row}", "timeline", 2)
    yield Line("   ".join(legend), "dim", margin + 4)


def _findings(findings: list[Remark], verbose: bool) -> Iterator[Line]:
    for (level, kind), group in groupby(findings, key=lambda each: (each.level, each.kind)):
        alike = list(group)
        shown = alike[:1] if level == "note" and len(alike) > MOST_ALIKE and not verbose else alike
        for finding in shown:
            yield Line("")
            yield Line(f"{level}: {kind}", LEVEL_STYLES[level])
            yield Line(finding.message, indent=2)
        if others := [each.dag_id or each.places[0].file for each in alike[len(shown) :] if each.dag_id or each.places]:
            yield Line(f"Likewise: {listed(dict.fromkeys(others), most=len(others))}.", indent=2)
