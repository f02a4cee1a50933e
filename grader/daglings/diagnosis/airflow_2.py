"""Recognises an error over a name that Airflow 3 removed. Ruff's AIR rules know those names."""

import ast
import re
import subprocess
from contextlib import suppress

from msgspec import Struct, json
from ruff import find_ruff_bin

from daglings.diagnosis.known import Known

ERRORS_OVER_A_NAME = ("ImportError", "ModuleNotFoundError", "AttributeError", "TypeError", "KeyError", "UndefinedError")
CONTEXT_NAME = r"(?:^UndefinedError: |^KeyError: |required positional arguments?: )'(\w+)'"
USE_OF_CONTEXT = "from airflow.decorators import task\n@task\ndef use(**context): context['{}']\n"
RUFF = "check --isolated --no-cache --ignore-noqa --exit-zero --select AIR301,AIR302,AIR311,AIR312 --output-format json"

# The commonest, which deserve a reason, and those that Ruff cannot see.
REMOVALS = [
    Known(
        "airflow-2-schedule-interval",
        r"argument 'schedule_interval'",
        "`schedule_interval` is from Airflow 2. Airflow 3 has one argument for every kind of schedule, "
        "`schedule`, which takes the same values.",
    ),
    Known(
        "airflow-2-timetable",
        r"argument 'timetable'",
        "`timetable` is from Airflow 2. Pass the timetable as `schedule`.",
    ),
    Known(
        "airflow-2-task-concurrency",
        r"'task_concurrency'",
        "`task_concurrency` is from Airflow 2. It is now `max_active_tis_per_dag`.",
    ),
    Known(
        "airflow-2-concurrency",
        r"argument 'concurrency'",
        "`concurrency` is from Airflow 2. It is now `max_active_tasks`.",
    ),
    Known(
        "airflow-2-provide-context",
        r"provide_context",
        "`provide_context` is from Airflow 1 and 2. Leave it out: a function now gets each context value "
        "that it names as a parameter.",
    ),
    Known(
        "airflow-2-execution-date",
        r"TaskInstance.*execution_date|DagRun.*execution_date",
        "`execution_date` is from Airflow 2. It was renamed, since it never meant the time of execution: use "
        "`logical_date`, or `start_date` and `end_date` for when the work really ran.",
    ),
    Known(
        "airflow-2-context-name",
        r"^(?!NameError).*?\b((?:prev_|next_)?execution_date|(?:next|prev|yesterday|tomorrow)_ds(?:_nodash)?)\b",
        r"`\1` is from Airflow 2. Airflow 3 dropped these names, which suggested the time of execution. "
        "Use `logical_date`, or `data_interval_start` and `data_interval_end`.",
    ),
    Known(
        "airflow-2-days-ago",
        r"days_ago|airflow\.utils\.dates",
        "`days_ago` is from Airflow 2, and is gone because a start date that moves confuses the scheduler. "
        "Use a fixed date, or subtract a `timedelta` from the time inside a task.",
    ),
    Known(
        "airflow-2-dummy-operator",
        r"No module named 'airflow\.operators\.dummy",
        "`DummyOperator` is from Airflow 2. It is now `EmptyOperator`, in "
        "`airflow.providers.standard.operators.empty`.",
    ),
    Known(
        "airflow-2-sql-operator",
        r"No module named 'airflow\.providers\.sqlite\.operators",
        "`SqliteOperator` is from Airflow 2. Every database now uses `SQLExecuteQueryOperator`, in "
        "`airflow.providers.common.sql.operators.sql`.",
    ),
    Known(
        "airflow-2-trigger-rule",
        r"received '(dummy|none_failed_or_skipped)'",
        r"The rule `\1` is from Airflow 2. `dummy` is now `always`, and `none_failed_or_skipped` is now "
        "`none_failed_min_one_success`.",
    ),
    Known(
        "airflow-2-apply-defaults",
        r"apply_defaults|No module named 'airflow\.utils\.decorators'",
        "`apply_defaults` is from Airflow 2. Leave it out: every operator now gets its `default_args` by itself.",
    ),
    Known(
        "airflow-2-name",
        r"import name '(SlaMiss|TaskFail|DagPickle|ImportError|BaseJob)' from 'airflow"
        r"|No module named '(airflow\.(?:www|models\.(?:dataset|slamiss|taskfail|dagpickle)"
        r"|jobs\.base_job|executors\.(?:sequential|debug)_executor))'",
        r"`\1\2` is from Airflow 2, and Airflow 3 no longer has it.",
    ),
    Known(
        "airflow-2-contrib",
        r"No module named 'airflow\.contrib",
        "`airflow.contrib` is from Airflow 1 and 2. What it held now lives under `airflow.providers`.",
    ),
    Known(
        "airflow-2-module",
        r"No module named 'airflow\.(operators|sensors)\.(\w+?)(?:_operator|_sensor)?'",
        r"Airflow 3 has no such module. The standard \1 of Airflow 2 now live under `airflow.providers.standard.\1`.",
    ),
    Known(
        "airflow-2-default-var",
        r"argument 'default_var'",
        "`default_var` is from Airflow 2. In `airflow.sdk.Variable.get` it is `default`.",
    ),
]


class _Fix(Struct):
    message: str | None = None


class _Violation(Struct):
    message: str
    fix: _Fix | None = None


def removed_name(error_type: str, error_text: str, source: str, line: str) -> str | None:
    """The advice, if the error is about a name that only Airflow 2 had. `line` is the learner's that raised it."""
    if error_type not in ERRORS_OVER_A_NAME:
        return None
    if found := re.search(CONTEXT_NAME, f"{error_type}: {error_text}"):
        if line and not re.search(r"context|kwargs|ctx", line):  # It is about a dictionary or a call of their own.
            return None
        source = USE_OF_CONTEXT.format(found[1])
    named = re.findall(r"'([\w.]+)'", error_text)
    if error_type == "AttributeError":
        named = named[-1:] or [error_text]  # An enum gives only the name.
    elif error_type == "ImportError":
        named = named[:1]
    for violation in _violations(source):
        name = violation.message.split("`")[1]
        is_in_module = error_type == "ModuleNotFoundError" and any(name.startswith(f"{each}.") for each in named)
        if is_in_module or name.rpartition(".")[2] in named:
            remedy = violation.fix and violation.fix.message
            remedy = re.sub(r"^Install `.*?` and use", "Use", remedy).rstrip(".") + "." if remedy else ""
            return f"`{name}` is from Airflow 2, and Airflow 3 no longer has it. {remedy}".strip()
    return None


def _violations(source: str) -> list[_Violation]:
    """Ruff reports a name where it is used, and an import fails whether or not it is."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError, OSError, subprocess.SubprocessError):
        source = source.removeprefix("\ufeff")
        uses = [
            f"from {node.module} import {each.name}\n{each.name}"
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("airflow")
            for each in node.names
            if each.name != "*"
        ]
        text = "\n".join([source, *uses])
        command = [find_ruff_bin(), *RUFF.split(), "-"]
        done = subprocess.run(command, input=text.encode(), capture_output=True, check=True, timeout=10)
        return [each for each in json.decode(done.stdout, type=list[_Violation]) if each.message.startswith("`")]
    return []
