"""Says why learner code did not load, run or end, in the learner's terms."""

import re
import signal
from collections.abc import Mapping
from datetime import timedelta

from msgspec.structs import replace

from daglings.course.trees import is_code
from daglings.diagnosis import limits
from daglings.diagnosis.advice import CALLED_TOO_SOON, KNOWN
from daglings.diagnosis.airflow_2 import removed_name
from daglings.diagnosis.finding import UNPLAYABLE, Finding, Place
from daglings.diagnosis.known import recognise
from daglings.diagnosis.output import last_lines, own_output
from daglings.isolation.limits import Limit
from daglings.moments import span_text
from daglings.runtime.outcome import Attempt, Error, Frame, Outcome, Parse, Process
from daglings.runtime.scenario import HOME, Scenario

FRAMES_SHOWN = 3
COMMENT = r"""(?P<text>"[^"\n]*"|'[^'\n]*')|(?<![${])#[^\n]*"""
"""Texts are matched too, so that a `#` in one starts no comment."""
DOCSTRING = r"""(?s)(?:\A(?:#[^\n]*\n)*|(?<=:\n))\s*r?("{3}|'{3}).*?\1"""


class Explainer:
    def __init__(self, scenario: Scenario, own_files: Mapping[str, str], *, in_exercise: bool = False) -> None:
        """`own_files` has the name to show for each of the learner's files, by path in the home."""
        self.scenario = scenario
        self.own_files = own_files
        self._in_exercise = in_exercise

    def name(self, path: str) -> str:
        return self.own_files.get(path, path)

    def source(self, path: str) -> str:
        """Only the learner's own files are quoted."""
        if path not in self.own_files:
            return ""
        return self.scenario.files.get(path) or self.scenario.binary_files.get(path, b"").decode(errors="replace")

    def place(self, frame: Frame) -> Place:
        lines = re.split(r"\r\n?|\n", self.source(frame.path).removeprefix("\ufeff"))
        code = lines[frame.line - 1].strip()[:160] if 0 < frame.line <= len(lines) else ""
        return Place(self.name(frame.path), frame.line, code)

    def code(self, path: str) -> str:
        """The source without its comments and docstrings. Lines keep their numbers."""
        source = re.sub(DOCSTRING, lambda found: "\n" * found[0].count("\n"), self.source(path))
        return re.sub(COMMENT, lambda found: found["text"] or "", source)

    def all_code(self) -> str:
        return "\n".join(map(self.code, filter(is_code, self.own_files)))

    def find(self, pattern: str) -> Place | None:
        """The first line of the learner's code at which the pattern matches, outside comments."""
        for path in filter(is_code, self.own_files):
            if found := re.search(pattern, code := self.code(path), re.MULTILINE):
                start = found.start() + len(found[0]) - len(found[0].lstrip())
                return self.place(Frame(path, code.count("\n", 0, start) + 1, ""))
        return None

    def limit(self, limit: Limit | None, subject: str, process: Process | None) -> Finding:
        by_one_process = bool(process and process.limit)
        what, advice, fields = limits.passed(limit, self.scenario.limits, by_one_process=by_one_process)
        if process and process.real_wait:
            advice = f"`{process.real_wait}` waits on the machine's clock, which daglings cannot move on."
        if fields and not self._in_exercise:
            raised = " or ".join(f"`--limit {field}=N`" for field in fields)
            advice += f" To allow more, use {raised}."
        places = (self.place(process.stuck_at),) if process and process.stuck_at else ()
        return Finding(f"limit-{limit}" if limit else "cut-short", f"{subject} {what}", advice, places=places)

    def cut_short(self, outcome: Outcome, whose: str) -> Finding:
        """For an outcome with a limit. `whose` is the file or the project."""
        if outcome.limit == "airflow":
            return Finding(
                UNPLAYABLE,
                f"Airflow's own processes could not go on with {whose}",
                "Look for a setting or a value of an unusual kind. If the file works on a real Airflow, it uses a "
                "feature that daglings does not play: leave that out.",
                first_lines(outcome.breakdown or ""),
            )
        for file, parse in outcome.parses.items():
            if parse.limit:
                return self.limit(outcome.limit, f"Loading {self.name(f'dags/{file}')}", parse)
        for attempt in outcome.attempts:
            if attempt.limit:
                found = self.limit(outcome.limit, self.subject(attempt), attempt)
                return replace(found, dag_id=attempt.dag_id, task_id=attempt.task_id)
        others = [outcome.plugins, *outcome.callbacks, *outcome.triggers]
        return self.limit(outcome.limit, "Your code", next((each for each in others if each and each.limit), None))

    def load_failure(self, path: str, parse: Parse) -> Finding | None:
        """None if the file was imported, or passed over as no DAG file."""
        subject = f"Loading {self.name(path)}"
        if parse.error:
            frames = parse.error.frames
            found = self.crash(subject, parse)
            if len(frames) > 1 and re.search(r"python_callable\s*=\s*\w+\(", self.place(frames[0]).code):
                found = replace(found, kind="called-too-soon", advice=CALLED_TOO_SOON, log=())
        elif parse.import_error:
            summary = parse.import_error.strip().splitlines()[-1]
            kind, advice = self._recognise(summary, "")
            found = Finding(kind, f"{subject} failed", advice, first_lines(summary), topic=summary.partition(":")[0])
        elif parse.exit_code or not (parse.imported or parse.requests):
            found = self.crash(subject, parse)
        else:
            return None
        if found.kind == "no-network" and not self._in_exercise:
            found = replace(found, advice=f"{found.advice} Move the call into a task: Airflow makes it at every parse.")
        kind = "import-error" if found.kind == "exception" else found.kind
        return replace(found, kind=kind, places=found.places or (Place(self.name(path)),))

    def plugin_failure(self, path: str, error: Error) -> Finding:
        found = self.raised(f"Loading the plugin {self.name(path)}", error)
        kind = "plugin-error" if found.kind == "exception" else found.kind
        return replace(found, kind=kind, places=found.places or (Place(self.name(path)),))

    def attempt_failure(self, attempt: Attempt, outcome: Outcome) -> Finding:
        subject = self.subject(attempt)
        triggers = [each for each in outcome.triggers if each.error and attempt.task_id in each.name]
        if attempt.state == "vanished":
            advice = "Leave recent and running rows alone."
            found = Finding("task-vanished", f"{subject} deleted its own task instance while it ran.", advice)
        elif attempt.state in ("running", "up_for_reschedule", "deferred"):
            places = (self.place(attempt.stuck_at),) if attempt.stuck_at else ()
            advice = f"It had slept for {span_text(timedelta(seconds=attempt.slept))}." if attempt.slept >= 1 else ""
            found = Finding("still-waiting", f"{subject} ran out of time while waiting.", advice, places=places)
        elif triggers and attempt.error and attempt.error.type == "TaskDeferralError":
            found = self.crash(f"The trigger of `{attempt.task_id}`", triggers[-1])
        else:
            found = self.crash(subject, attempt)
        return replace(found, dag_id=attempt.dag_id, task_id=attempt.task_id)

    def subject(self, attempt: Attempt) -> str:
        return f"The task `{attempt.task_id}`" + ("" if self._in_exercise else f" of `{attempt.dag_id}`")

    def crash(self, subject: str, process: Process) -> Finding:
        output = own_output(process)
        if process.error:
            return self.raised(subject, process.error, output)
        code, log = process.exit_code, last_lines(output)
        if code and -code in signal.valid_signals():
            cause = f"was ended by a signal ({signal.strsignal(-code)}): your code sent it, or made Python crash."
            return Finding("killed", f"{subject} {cause}", log=log)
        exits = any(re.search(r"\b(?:_?exit|quit)\(|SystemExit", self.source(path)) for path in self.own_files)
        summary = f"{subject} made Python exit (code {code}) before Airflow got a result."
        return Finding("exits-python", summary, "Remove the call that exits." if exits else "", log=log)

    def raised(self, subject: str, error: Error, output: list[str] | None = None) -> Finding:
        chain, log = list(error.chain()), last_lines(output or [])
        words = [f"{link.type}: {link.text}" for link in chain]
        words += log if "Bash command failed" in error.text else ()
        frames = next((link.frames for link in chain if link.frames), [])
        innermost_own = [frame for frame in frames if frame.path in self.own_files][-1:]
        line = "".join(self.place(frame).code for frame in innermost_own)
        kind, advice = self._recognise("\n".join(words), line)
        if kind == "metadata-database-closed" and (conn_id := self.scenario.metadata_connection):
            advice += f" Open your own session on the engine of the connection `{conn_id}`."
        elif kind == "airflow-2-module" or not kind.startswith("airflow-2"):
            source = "".join(self.source(frame.path) for frame in innermost_own)
            if removal := removed_name(error.type, first_lines(error.text), source, line):
                kind, advice = kind if kind == "airflow-2-module" else "airflow-2-name", removal
        shown = [frame for frame in innermost_own if frame not in frames[-FRAMES_SHOWN:]] + frames[-FRAMES_SHOWN:]
        return Finding(
            kind,
            f"{subject} failed with {error.type}",
            advice,
            first_lines(error.text),
            tuple(dict.fromkeys(map(self.place, shown))),
            () if advice else log,
            topic=error.type,
        )

    def _recognise(self, error_text: str, line: str) -> tuple[str, str]:
        return recognise(KNOWN, error_text, self.all_code(), line, in_exercise=self._in_exercise)


def first_lines(text: str) -> str:
    """Without the statement, link, library path or server details that follow."""
    text = re.sub(r"""(?s)^API_SERVER_ERROR: \{'status_code': 404.*'message': ["'](.*)["']\}+$""", r"\1", text)
    return re.split(
        r"\n\[SQL: |\n\(Background on| \(/.*site-packages/|: \{'status_code': 500",
        text.replace(f"{HOME}/", "").strip(),
    )[0][:600]
