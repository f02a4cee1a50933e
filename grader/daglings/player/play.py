"""One play of a user's DAGs, from the path to the report."""

import json
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from daglings.checks.worlds import world_of
from daglings.course.loading import Course
from daglings.diagnosis.finding import Finding
from daglings.diagnosis.survey import survey
from daglings.errors import DaglingsError
from daglings.isolation.limits import MEGABYTE
from daglings.moments import read_span
from daglings.player import plan
from daglings.player.options import Options, connection_columns, raised_limits
from daglings.player.paths import as_written, text_about_tmp, with_own_tmp
from daglings.player.project import LARGEST_FILE, Project, read_project
from daglings.runtime.client import Playing
from daglings.runtime.outcome import Outcome, Progress
from daglings.runtime.scenario import HOME, Preview, Scenario
from daglings.runtime.self_test import require_confinement
from daglings.text import listed
from daglings.views.report import Report, report_on

NEXT_TICKS, PREVIEWED_TICKS, MOST_FAILED_TRIES = 3, 8, 1_000
WAYS_OUT = """The DAGs could reach your files and your real systems, so nothing was played. You can:
  - use a newer Linux, or a container that allows Landlock and seccomp;
  - if you trust the DAGs with this machine and its network, add --unconfined."""


class Play:
    def __init__(self, name: str, project: Project, options: Options, world: Scenario) -> None:
        """Refuses at once what is wrong with the options, as far as can be told without Airflow."""
        self._name, self._project, self._options = name, project, options
        self._span = None if options.span is None else read_span(options.span)
        _require_sense(options)
        self._base = self._scenario(world)
        self._playing: Playing | None = None
        self._is_interrupted = False
        self.on_progress: Callable[[Scenario, Progress], None] = lambda *_: None

    @staticmethod
    def of_path(path: Path, options: Options, course: Callable[[], Course] = Course) -> "Play":
        if options.arguments:
            raise DaglingsError("--arg is for an exercise's shell script. Give DAGs their input with --conf or --var.")
        world = world_of(course().exercise(options.world)) if options.world else Scenario()
        return Play(str(path), read_project(path), options, replace(world, now=this_minute()))

    def require_confinement(self) -> None:
        if not self._options.unconfined:
            require_confinement([], WAYS_OUT)

    def interrupt(self) -> None:
        """Safe in a signal handler. The report then holds what had happened so far."""
        self._is_interrupted = True
        if self._playing:
            self._playing.interrupt()

    @contextmanager
    def stopping_at_ctrl_c(self) -> Iterator[None]:
        """The first ends the play and keeps what it has. A second raises `KeyboardInterrupt`."""

        def first(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.interrupt()

        before = signal.signal(signal.SIGINT, first)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def report(self) -> Report:
        scenario = self._base
        notes: list[Finding] = []
        if self._span and not self._depends_on_the_dags():
            scenario = replace(scenario, duration=self._span)
        else:
            look = replace(scenario, duration=timedelta(0), previews=[Preview(scenario.now, PREVIEWED_TICKS)])
            outcome = self._outcome(look)
            if outcome.limit or not outcome.dags:
                return self._report(look, outcome, [])
            try:
                scenario, notes = self._plan(outcome.dags, scenario)
            except DaglingsError as error:
                # What was named may be in a file that did not load.
                loading = self._report(look, outcome, [Finding("unknown-id", str(error), level="warning")])
                if loading.ok:
                    raise
                return loading
        scenario = replace(scenario, previews=[Preview(scenario.now)])  # It shows a schedule's error.
        outcome = self._outcome(scenario)
        return self._report(scenario, outcome, [*notes, *_unused_scripts(scenario, outcome)])

    def _depends_on_the_dags(self) -> bool:
        options = self._options
        return not options.at or any((options.trigger, options.fail, options.slow, options.stand_in, options.answer))

    def _plan(self, dags: plan.Dags, base: Scenario) -> tuple[Scenario, list[Finding]]:
        options = self._options
        now, notes = (base.now, []) if options.at else plan.default_moment(dags, base.now)
        actions, scripts = list(plan.actions(dags, options, now)), plan.scripts(dags, options)
        span = self._span or plan.default_span(dags, options)
        return replace(base, now=now, duration=span, actions=actions, scripts=scripts), notes

    def _scenario(self, world: Scenario) -> Scenario:
        """The world lends its surroundings, and the options have the last word."""
        options, project = self._options, self._project
        variables = {
            key: value if isinstance(value, str) else json.dumps(value) for key, value in options.variables.items()
        }
        connections = {name: connection_columns(name, given) for name, given in options.connections.items()}
        return Scenario(
            files=world.files | project.texts,
            binary_files=world.binary_files | project.binaries,
            now=options.moment or world.now,
            history=world.history,
            variables=world.variables | variables,
            connections=world.connections | connections,
            metadata_connection=world.metadata_connection,
            rest_connection=world.rest_connection,
            databases=world.databases,
            pools={**world.pools, **options.pools},
            parallelism=world.parallelism,
            environment={"AIRFLOW_HOME": HOME, **world.environment, **options.environment},
            home_is_writable=True,
            upcoming=NEXT_TICKS,
            seed=options.seed,
            limits=raised_limits(options.limits),
        )

    def _outcome(self, scenario: Scenario) -> Outcome:
        # SQLite reads the machine's clock, but a world's rows belong around the moment of the play.
        now = f"'{scenario.now:%F %T}'"
        dated = replace(
            scenario, databases={name: sql.replace("'now'", now) for name, sql in scenario.databases.items()}
        )
        self._playing = Playing(with_own_tmp(dated), on_progress=partial(self.on_progress, scenario))
        try:
            if self._is_interrupted:
                self._playing.interrupt()
            outcome = as_written(self._playing.outcome)
        finally:
            self._playing.cancel()
        outcome.ignored = [file for file in outcome.ignored if file not in self._project.hidden]
        return outcome

    def _report(self, scenario: Scenario, outcome: Outcome, notes: list[Finding]) -> Report:
        project = self._project
        span = scenario.duration or self._span or plan.default_span(outcome.dags, self._options)
        if project.too_large:
            summary = (
                f"The play lacks {listed(project.too_large)}: the limit for a file is {LARGEST_FILE // MEGABYTE} MB."
            )
            notes = [*notes, Finding("file-left-out", summary, "Use a sample of the data.", level="warning")]
        notes = [*notes, *_early_settings(self._options), *text_about_tmp(project.texts, project.names)]
        played_first = sorted(project.names.items(), key=lambda item: item[0].removeprefix("dags/") in project.hidden)
        findings = survey(scenario, outcome, dict(played_first), notes)
        return report_on(self._name, scenario, span, outcome, findings, project.names)


def this_minute() -> datetime:
    return datetime.now(UTC).replace(second=0, microsecond=0)


def _require_sense(options: Options) -> None:
    for name in ("fail", "slow", "stand_in", "answer", "variables", "connections", "pools", "environment", "limits"):
        if not isinstance(getattr(options, name), Mapping):
            raise DaglingsError(f"`{name}` takes a dictionary, with a value for each name.")
    if options.conf is not None and not options.trigger:
        raise DaglingsError("A conf goes with a manual run. Name its DAG with --trigger.")
    for span in options.slow.values():
        read_span(span)
    for task, tries in options.fail.items():
        if tries is not None and not 0 < tries <= MOST_FAILED_TRIES:
            raise DaglingsError(f"The number of tries of `{task}` that fail must be from 1 to {MOST_FAILED_TRIES:,}.")
    for pool, slots in options.pools.items():
        if not -1 <= slots < 2**31:
            raise DaglingsError(f"The pool `{pool}` needs a number of slots: 0 or more, or -1 for no limit.")


def _early_settings(options: Options) -> Iterator[Finding]:
    if names := [name for name in options.environment if name.startswith("AIRFLOW__")]:
        summary = f"Airflow was already running when {listed(names)} took effect."
        advice = (
            "A setting that it reads only as it starts, such as a default for DAGs or tasks, keeps Airflow's default."
        )
        yield Finding("early-setting", summary, advice, level="warning")


def _unused_scripts(scenario: Scenario, outcome: Outcome) -> Iterator[Finding]:
    ran = {f"{attempt.dag_id}.{attempt.task_id}" for attempt in outcome.attempts}
    if outcome.runs and not outcome.limit and (unused := [task for task in scenario.scripts if task not in ran]):
        summary = f"What you asked for {listed(unused)} had no effect: it never got to a worker."
        advice = "A task does not when it is skipped, has an upstream failure, or is an `EmptyOperator`."
        yield Finding("option-unused", summary, advice, level="note")
