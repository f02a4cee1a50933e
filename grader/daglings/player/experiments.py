"""A learner's ungraded play of an answer, an example or a cell, in the world of an exercise."""

import re
from dataclasses import replace as with_options
from pathlib import Path

import msgspec
from msgspec.structs import replace

from daglings.checks.config import Reading, layout_problem, reading_probe, shown
from daglings.checks.submission import other_files, text_of
from daglings.checks.verdicts import Verdict
from daglings.checks.worlds import sample_history, world_of
from daglings.course.model import SETTINGS_FILE, Example, Exercise
from daglings.course.work import Work
from daglings.diagnosis.explainer import Explainer
from daglings.diagnosis.finding import Finding
from daglings.errors import DaglingsError
from daglings.player import plan
from daglings.player.flags import read_line
from daglings.player.options import Options
from daglings.player.play import Play, this_minute
from daglings.player.project import Project
from daglings.runtime.outcome import Error, Outcome
from daglings.runtime.scenario import HOME, Action, Probe, Scenario, Shell
from daglings.text import count
from daglings.views.report import Printed, Report

CELL = "cell.py"
FILE_NAME = re.compile(r"\w[\w.-]*\.(?:py|sh|cfg)")
MAKES_DAGS = re.compile(r"\bDAG\(|^[ \t]*@(?:\w+\.)?(?:dag|task|asset)\b|(?:Operator|Sensor)\(", re.MULTILINE)
NO_OPTIONS = Options()
POLICY_ERROR = "AirflowClusterPolicyError"


class Experiment(Play):
    """A file's name and content say what it is: DAGs, plain Python, a policy, a shell script or a configuration."""

    def __init__(
        self, exercise: Exercise | None, name: str, text: str, options: Options, answer: Work | None = None
    ) -> None:
        """The files of the `answer` lie beside it. Its DAGs are played too for a script that calls `airflow`."""
        file = Path(name).name if exercise and name in exercise.starter_files() else name
        if not FILE_NAME.fullmatch(file):
            raise DaglingsError(f"Only a bare name that ends in .py, .sh or .cfg can be played here, and not {name}.")
        is_answer = bool(exercise and name == exercise.file)
        self._is_dag_file = (
            file.endswith(".py") and file != SETTINGS_FILE and (is_answer or bool(MAKES_DAGS.search(text)))
        )
        self._path = name if "/" in name else f"{'dags' if self._is_dag_file else 'config'}/{name}"
        self._action = None if self._is_dag_file else _action(self._path, options)
        if options.arguments and not isinstance(self._action, Shell):
            raise DaglingsError(f"--arg is for shell scripts, and {name} is none.")
        project = Project({self._path: text}, names={self._path: name})
        if exercise and answer:
            _add_answer(project, exercise, answer, is_played=is_answer or (file.endswith(".sh") and "airflow" in text))
        if options.conf is not None and not options.trigger:
            options = with_options(options, trigger="*")
        self._has_own_world = exercise is not None
        super().__init__(name, project, options, _world(exercise, self._action, options))

    @classmethod
    def of_answer(cls, exercise: Exercise, work: Work, options: Options) -> "Experiment":
        try:
            return cls(exercise, exercise.file, text_of(work), options, work)
        except Verdict as unreadable:
            raise DaglingsError(str(unreadable)) from None

    @classmethod
    def of_example(cls, exercise: Exercise, example: Example, answer: Work, more: Options = NO_OPTIONS) -> "Experiment":
        """Options in `more` replace the example's own."""
        names, options = read_line(example.arguments)
        options = with_options(options, **{name: value for name, value in vars(more).items() if value})
        return cls(exercise, next(iter(names), CELL), example.code, options, answer)

    def require_confinement(self) -> None:
        """An exercise's code is played wherever it can be checked."""
        if not self._has_own_world:
            super().require_confinement()

    def _depends_on_the_dags(self) -> bool:
        return True

    def _plan(self, dags: plan.Dags, base: Scenario) -> tuple[Scenario, list[Finding]]:
        """Unlike a project's DAGs, these are there to be seen running."""
        if not self._options.trigger:
            unscheduled = [dag_id for dag_id, dag in dags.items() if dag.timetable == "NullTimetable"]
            self._options = with_options(self._options, trigger=unscheduled)
        scenario, notes = super()._plan(dags, base)
        ticks = [dag.first_tick.run_after for dag in dags.values() if dag.first_tick]
        if ticks and not (self._span or scenario.actions) and min(ticks) >= scenario.now + scenario.duration:
            scenario = replace(scenario, duration=min(ticks) - scenario.now + plan.SPANS[-2])
        return scenario, notes

    def _outcome(self, scenario: Scenario) -> Outcome:
        """A first look at the DAGs leaves out the script, unless it finds none and so is all that there is."""
        is_a_look = not scenario.duration and any(path.startswith("dags/") for path in scenario.files)
        if is_a_look and ((look := super()._outcome(scenario)).dags or not self._action):
            return look
        return super()._outcome(replace(scenario, actions=[*filter(None, [self._action]), *scenario.actions]))

    def _report(self, scenario: Scenario, outcome: Outcome, notes: list[Finding]) -> Report:
        report = super()._report(scenario, outcome, [*notes, *self._ending(scenario, outcome), *_losses(outcome)])
        if not self._is_dag_file:
            report.findings = [each for each in report.findings if each.kind != "no-dag"]
        rejections = tuple(f"failed with {error.type}" for error in _violations(outcome))
        for finding in report.findings if self._path.endswith(SETTINGS_FILE) else ():
            if finding.summary.endswith(rejections):  # That is what a policy is for.
                finding.kind, finding.level = "rejected-by-policy", "note"
        probe = outcome.probes.get(self._name)
        if probe and isinstance(probe.result, dict) and self._path.endswith(".cfg"):
            report.printed.append(Printed(f"What Airflow reads in {self._name}", _settings(probe.result)))
        return report.settled()

    def _ending(self, scenario: Scenario, outcome: Outcome) -> list[Finding]:
        """Of the script, the configuration or the plain Python."""
        if not (process := outcome.probes.get(self._name)) or process.limit:
            return []
        if process.error and self._path.endswith(".cfg"):
            return [Finding("bad-configuration", layout_problem(process.error))]
        if process.error or process.exit_code:
            return [Explainer(scenario, self._project.names).crash(f"Running {self._name}", process)]
        if isinstance(self._action, Shell) and process.result:
            return [Finding("script-failed", f"{self._name} exited with code {process.result}.")]
        return []


def _action(path: str, options: Options) -> Action | None:
    name = path.removeprefix("config/")
    if path.endswith(".sh"):
        return Shell(name, path, list(options.arguments))
    if path.endswith(".cfg"):
        return reading_probe(name, path, [])
    return (
        None
        if name == SETTINGS_FILE
        else Probe(name, f"import runpy; runpy.run_path('{HOME}/{path}', None, '__main__')")
    )


def _add_answer(project: Project, exercise: Exercise, answer: Work, *, is_played: bool) -> None:
    try:
        files = other_files(exercise, answer)
        if is_played and exercise.makes_dags:
            files[exercise.main] = text_of(answer)
    except Verdict as unreadable:
        if exercise.file in project.names.values():
            raise DaglingsError(str(unreadable)) from None
        return
    added = [path for path in files if path not in project.names]
    for path in added:
        project.put(path, files[path], exercise.place(path))
    if not is_played:
        project.hide(added)


def _world(exercise: Exercise | None, action: Action | None, options: Options) -> Scenario:
    """Code that can reach the metadata database finds some history in it."""
    world = world_of(exercise, to_play=True) if exercise else Scenario(now=this_minute())
    if isinstance(action, Probe):
        world.files = {path: text for path, text in world.files.items() if not path.startswith("dags/")}
    if world.metadata_connection or world.rest_connection or isinstance(action, Shell):
        return replace(world, history=world.history or sample_history(options.moment or world.now))
    return world


def _violations(outcome: Outcome) -> list[Error]:
    """Of any subclass too. Airflow wraps whatever else a policy raises."""
    errors = (parse.error for parse in outcome.parses.values() if parse.error and parse.error.type != POLICY_ERROR)
    return [error for error in errors if any(frame.function.endswith("_policy") for frame in error.frames)]


def _losses(outcome: Outcome) -> list[Finding]:
    losses = ", ".join(f"{count(rows, 'row')} of `{table}`" for table, rows in outcome.lost.items() if rows)
    summary = f"Deleted or changed in this play's own metadata database: {losses}."
    return [Finding("rows-lost", summary, level="note")] if losses else []


def _settings(result: object) -> list[str]:
    reading, lines = msgspec.convert(result, Reading), []
    for option, text in reading.written.items():
        if option in reading.ignored:
            nearest = reading.ignored[option]
            fate = "is never read" + (f": the nearest real option is {shown(nearest)}" if nearest else "")
        elif option in reading.renamed:
            fate = f"is the old name of {shown(reading.renamed[option])}"
        elif option in reading.unreadable:
            fate = f"is {text!r}, which is no {reading.unreadable[option][1]}"
        else:
            fate = f"is {reading.values.get(option, text)!r}"
        lines.append(f"{shown(option)} {fate}".replace("`", ""))
    return lines or ["It sets no option."]
