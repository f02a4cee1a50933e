"""One scenario with the learner's file in it. Each question either has its answer or fails with the cause."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from daglings.checks.verdicts import Verdict, verdict_on
from daglings.diagnosis import expected
from daglings.diagnosis.evidence import schedule_evidence, task_evidence
from daglings.diagnosis.explainer import Explainer
from daglings.diagnosis.finding import log_end
from daglings.diagnosis.output import last_lines, task_output
from daglings.diagnosis.rest_errors import rest_error
from daglings.runtime.client import Playing
from daglings.runtime.outcome import Attempt, Dag, Outcome, Parse, Process, Task
from daglings.runtime.remembered import Remembered
from daglings.runtime.scenario import HOME, Scenario
from daglings.views.scene_data import Scene
from daglings.views.scenes import Picture, draw_scene


class Explain:
    """Diagnoses that a check puts into messages of its own."""

    def __init__(self, explainer: Explainer) -> None:
        self._explainer = explainer

    def crash(self, subject: str, process: Process, advice: str | None = None) -> str:
        found = self._explainer.crash(subject, process)
        return (replace(found, advice=advice, log=()) if advice and process.error else found).message

    def task_failure(self, task_id: str, outcome: Outcome) -> Verdict:
        found = expected.task_failure(self._explainer, outcome, task_id)
        culprit = found.task_id or task_id
        troubled = [each for each in outcome.attempts if each.task_id == culprit and each.state != "success"]
        evidence = task_evidence(outcome, culprit, troubled[-1] if troubled else None, with_log=not found.log)
        return verdict_on(found, "" if found.advice else evidence)

    def script_output(self, output: str, advice: Mapping[str, str]) -> str:
        """The first line that the advice knows, with that advice, or else the end of the output."""
        for path, name in self._explainer.own_files.items():
            output = output.replace(f"{HOME}/{path}", name)
        lines = output.strip().splitlines()
        for line in lines:
            for pattern, remedy in advice.items():
                if re.search(pattern, line):
                    return f"It said:\n  {line[:300]}\n\n{remedy}"
        return log_end(last_lines(lines)) or "It printed nothing."


class Trial:
    def __init__(
        self,
        scenario: Scenario,
        own_files: dict[str, str],
        picture: Picture | None,
        starter: str = "",
        remembered: bool = False,
    ) -> None:
        """`own_files` has the name to show for each of the learner's files, by path in the home, the main one first."""
        self.scenario = scenario
        self.picture = picture
        self._starter = starter
        self.is_read = False
        self.watched_at = 0.0
        """When a check last looked at what happened in it, and not merely at the shape of a DAG."""
        self.focus: Attempt | None = None
        """The attempt that a message last spoke of."""
        self._path, self._name = next(iter(own_files.items()))
        self._explainer = Explainer(scenario, own_files, in_exercise=True)
        self.explain = Explain(self._explainer)
        self._playing: Playing | Remembered | None = Remembered(scenario) if remembered else None

    def start(self) -> Playing | Remembered:
        self._playing = self._playing or Playing(self.scenario)
        return self._playing

    @property
    def outcome(self) -> Outcome:
        """Waits for the scenario, and passes no judgement."""
        outcome = self._read()
        self.watched_at = time.monotonic()
        return outcome

    def _read(self) -> Outcome:
        outcome = self.start().outcome
        self.is_read = True
        return outcome

    def scene(self) -> Scene:
        return draw_scene(self.scenario, self._read(), self.picture, dict(self._explainer.own_files), self.focus)

    def cancel(self) -> None:
        if self._playing:
            self._playing.cancel()

    def loaded(self) -> Parse:
        """Airflow's DAG processor imported the main file, and none of the learner's other files failed to load."""
        outcome = self._read()
        parse = outcome.parses.get(self._path.removeprefix("dags/"))
        self._require_no_load_failure()
        if outcome.limit and (parse is None or parse.limit):
            if parse is None and outcome.limit != "airflow" and not any(each.limit for each in outcome.parses.values()):
                raise verdict_on(self._explainer.limit(outcome.limit, f"Loading {self._name}", outcome.plugins))
            raise verdict_on(self._explainer.cut_short(outcome, self._name))
        if self._path.removeprefix("dags/") in outcome.ignored:
            raise Verdict(f"A `.airflowignore` hides {self._name} from Airflow. Change its patterns.", "ignored-files")
        if parse is None or not parse.imported:
            raise verdict_on(expected.not_imported(self._explainer, self._path))
        return parse

    def dag(self, dag_id: str) -> Dag:
        self.loaded()
        outcome = self._read()
        if dag_id in outcome.dags:
            return outcome.dags[dag_id]
        if outcome.limit == "airflow" or any(parse.limit for parse in outcome.parses.values()):
            raise verdict_on(self._explainer.cut_short(outcome, self._name))
        raise verdict_on(expected.missing_dag(self._explainer, outcome, self._path, dag_id))

    def scheduled(self, dag_id: str) -> Dag:
        """As `dag`, and its timetable could work out the scenario's previews."""
        dag = self.dag(dag_id)
        if dag.schedule_error:
            in_plugin = expected.own_scheduler_error(self._explainer, self.outcome)
            raise verdict_on(in_plugin or expected.impossible_schedule(dag_id, dag))
        return dag

    def task(self, dag_id: str, task_id: str) -> Task:
        dag = self.dag(dag_id)
        if task_id in dag.tasks:
            return dag.tasks[task_id]
        raise verdict_on(expected.missing_task(self._explainer, dag_id, dag, task_id, self._starter))

    def after(self, dag_id: str, task_id: str) -> set[str]:
        """Every task that the arrows lead to from this one."""
        found: set[str] = set()
        ahead = list(self.task(dag_id, task_id).downstream)
        while ahead:
            if (name := ahead.pop()) not in found:
                found.add(name)
                ahead += self.task(dag_id, name).downstream
        return found

    def finished(self) -> Outcome:
        """The learner's DAG files and plugins loaded, and no limit cut the scenario short."""
        if self._path.startswith("dags/"):
            self.loaded()
        else:
            self._require_no_load_failure()
        outcome = self.outcome
        if outcome.limit:
            raise verdict_on(self._explainer.cut_short(outcome, self._name))
        return outcome

    def attempts(self, task_id: str) -> list[Attempt]:
        return [attempt for attempt in self.finished().attempts if attempt.task_id == task_id]

    def succeeded(self, task_id: str) -> list[Attempt]:
        """The task ran, and ended well in every run. Returns its successful attempts."""
        outcome, attempts = self.finished(), self.attempts(task_id)
        states = [task.state for run in outcome.runs for task in run.tasks if task.task_id == task_id]
        last_attempts = {(each.dag_id, each.run_id, each.map_index): each for each in attempts}.values()
        if attempts and all(attempt.state == "success" for attempt in last_attempts) and set(states) == {"success"}:
            return list(last_attempts)
        raise self.explain.task_failure(task_id, outcome)

    def succeeded_among(self, attempts: Iterable[Attempt], task_id: str, circumstances: str = "") -> list[Attempt]:
        """As `succeeded`, for a part of the scenario, such as one run. `circumstances` is a sentence to start with."""
        last = list({(each.dag_id, each.task_id, each.run_id, each.map_index): each for each in attempts}.values())
        own = [each for each in last if each.task_id == task_id]
        if own and all(each.state == "success" for each in own):
            return own
        runs = [run for run in self.finished().runs if not last or run.run_id in {each.run_id for each in last}]
        self.focus = next((each for each in last if each.state != "success"), None)
        failure = self.explain.task_failure(task_id, replace(self.outcome, attempts=last, runs=runs))
        raise type(failure)(f"{circumstances.strip()} {failure}".lstrip(), failure.kind)

    def printed(self, task_id: str, text: str) -> list[Attempt]:
        """As `succeeded`, and its own output holds the text, in any letter case: it still does its work."""
        attempts = self.succeeded(task_id)
        for attempt in attempts:
            if text.casefold() not in "\n".join(task_output(attempt)).casefold():
                raise Verdict(
                    f'Expected "{text}" in the log of `{task_id}`, but it is not there.{self.evidence(attempt)}',
                    f"not-printed: {task_id}",
                )
        return attempts

    def returned(self, task_id: str) -> list[Any]:
        """As `succeeded`, but returns its result in each run, and for each map index."""
        self.succeeded(task_id)
        tasks = (task for run in self.outcome.runs for task in run.tasks if task.task_id == task_id)
        return [task.xcoms.get("return_value") for task in tasks]

    def evidence(self, task: str | Attempt) -> str:
        """A paragraph to end a message with: what Airflow made of that attempt, or of the task and its last one."""
        task_id = task.task_id if isinstance(task, Attempt) else task
        attempts = (attempt for attempt in reversed(self.outcome.attempts) if attempt.task_id == task_id)
        self.focus = task if isinstance(task, Attempt) else next(attempts, None)
        return task_evidence(self.outcome, task_id, self.focus)

    def code_has(self, pattern: str) -> str:
        """The first line of the learner's code that matches, with its file and number, or else an empty text.

        Comments do not count. It is for choosing advice and remarks, never points.
        """
        return str(self._explainer.find(pattern) or "")

    def api_accepted(self, task_id: str) -> list[Attempt]:
        """As `succeeded`, and no task ended on a request that the REST API turned down."""
        for attempt in self.finished().attempts:
            if problem := rest_error(self._explainer, attempt):
                raise verdict_on(problem)
        return self.succeeded(task_id)

    def all_succeeded(self) -> Outcome:
        """There were runs, and every task in them succeeded or was skipped."""
        outcome = self.finished()
        if not outcome.runs:
            if in_plugin := expected.own_scheduler_error(self._explainer, outcome):
                raise verdict_on(in_plugin)
            schedules = "" if outcome.refusals else "".join(map(schedule_evidence, list(outcome.dags.values())[:1]))
            raise Verdict(" ".join(["Airflow created no run of your DAG.", *outcome.refusals]) + schedules)
        unreported = {attempt.task_id for attempt in outcome.attempts if attempt.state in ("unreported", "vanished")}
        for task in (task for run in outcome.runs for task in run.tasks):
            if task.state not in ("success", "skipped") or task.task_id in unreported:
                raise self.explain.task_failure(task.task_id, outcome)
        return outcome

    def probe(self, name: str) -> Process:
        """The probe ran to its end."""
        probe = self.finished().probes[name]
        if probe.error or probe.exit_code:
            raise verdict_on(self._explainer.crash(f"Running {self._name}", probe))
        return probe

    def script_succeeded(self, name: str, circumstances: str, advice: Mapping[str, str]) -> Process:
        """The `Shell` action exited with 0. `advice` goes by a pattern over its output."""
        script = self.probe(name)
        if script.result:
            output = self.explain.script_output("\n".join(line.text for line in script.log), advice)
            raise Verdict(f"{circumstances}, {self._name} exited with code {script.result}. {output}")
        return script

    def _require_no_load_failure(self) -> None:
        """Plugins come first, since a DAG file may fail only for want of one."""
        outcome, own = self._read(), self._explainer.own_files
        for path, error in outcome.plugin_errors.items():
            if path in own:
                raise verdict_on(self._explainer.plugin_failure(path, error))
        for path in own:
            parse = outcome.parses.get(path.removeprefix("dags/")) if path.startswith("dags/") else None
            if parse and not parse.limit and (failure := self._explainer.load_failure(path, parse)):
                raise verdict_on(failure)
