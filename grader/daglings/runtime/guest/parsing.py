"""The work of a guest that parses a DAG file, or runs its callbacks."""

import dis
import os
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.dag_processing import processor
from airflow.sdk._shared.module_loading.dag_file import get_unique_dag_module_name
from airflow.sdk.execution_time import comms, task_runner
from pydantic import TypeAdapter
from structlog import get_logger

from daglings.runtime.guest import link, notes
from daglings.runtime.outcome import Value

_TO_PROCESSOR: TypeAdapter[Any] = TypeAdapter(processor.ToDagProcessor)


def parse_file() -> None:
    """Airflow's `_parse_file_entrypoint`, with a decoder built in advance and a look at the module."""
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "client"
    channel = task_runner.SUPERVISOR_COMMS = comms.CommsDecoder(body_decoder=_TO_PROCESSOR)
    request = channel._get_response()
    assert isinstance(request, processor.DagFileParseRequest)
    result = processor._parse_file(request, get_logger(logger_name="task"))
    if module := sys.modules.get(get_unique_dag_module_name(str(Path(request.file)))):
        names = {name: value for name, value in vars(module).items() if type(name) is str and name[:2] != "__"}
        link.tell(notes.Imported({name: _describe(value) for name, value in names.items()}))
    if result:
        for file, error in (result.import_errors or {}).items():  # Half a character in one would hide it.
            result.import_errors[file] = error.encode(errors="replace").decode()
        channel.send(result)


def describe_operators(dags: dict[str, Any]) -> None:
    dags = dict(sorted(dags.items()))  # Airflow has them in a set.
    with suppress(Exception):  # A learner's operator may be as odd as it likes.
        arguments = {name: {task.task_id: _arguments(task) for task in dag.tasks} for name, dag in dags.items()}
        empty = [(name, task.task_id) for name, dag in dags.items() for task in dag.tasks if _is_empty(task)]
        link.tell(notes.Built(arguments, empty))


def _is_empty(task: Any) -> bool:
    code = getattr(getattr(task, "python_callable", None), "__code__", None)
    return code is not None and all(
        each.opname in ("RESUME", "NOP", "LOAD_CONST", "RETURN_CONST", "RETURN_VALUE") and not each.argval
        for each in dis.get_instructions(code)
    )


def _arguments(task: Any) -> dict[str, str]:
    given = getattr(task, "_BaseOperator__init_kwargs", {})
    return {
        name: repr(value)[:200]
        for name, value in given.items()
        if name not in ("task_id", *task.template_fields)
        and all(isinstance(each, int | float | str | timedelta) for each in (value if type(value) is list else [value]))
    }


def _describe(value: object) -> Value:
    kind = type(value).__name__
    with suppress(Exception):  # Not everything has a `repr`: a number of 5,000 digits has none.
        shown = repr(value)[:200] if type(value).__module__ in ("builtins", "datetime") else f"a {kind}"
        is_plain = isinstance(value, bool | int | float | str) and len(shown) < 200 and len(repr(value)) < 200
        return Value(kind, shown, value if is_plain else None)
    return Value(kind, f"a {kind}")
