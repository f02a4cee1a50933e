"""Airflow code where no scheduler or worker could run it, and the one sentence that says what to do instead."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from daglings.course.model import Exercise
from daglings.errors import DaglingsError
from daglings.workspace.folder import Workspace

ADD_PLAY = "add `%%play` as the cell's first line"
NO_AIRFLOW = "A plain cell has no Airflow to run this on: " + ADD_PLAY + "."
NO_DAG = 'A task runs only in a DAG: call it inside `with DAG("mine"):`{}.'
NO_TEST = "`dag.test()` leaves out the scheduler and the worker: remove that call, and {}."
PLAY_THE_ANSWER = "Your DAG and its tasks run in Airflow, not in this notebook: play them with `%play {}`."
MAKES_A_DAG = re.compile(r"(?:^|\.)(?:DAG|dag|asset)$")
MAKES_A_TASK = re.compile(r"(?:^|\.)(?:task(?:\.\w+)?|task_group|\w+Operator|\w+Sensor)$")
LOOKS_UP = re.compile(
    r"(?:^|\.)(?:(?:Variable|Connection)\.(?:get|set|delete)|\w+Hook(?:\.get_\w+)?|get_current_context)$"
)
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Code:
    def __init__(self, source: str, defined: Mapping[str, object]) -> None:
        """`defined` has what the kernel knows. Code that Python refuses counts as empty."""
        self._defined, self._module = defined, ast.Module([], [])
        with suppress(SyntaxError, ValueError, RecursionError):
            self._module = ast.parse(source)
        nodes = list(ast.walk(self._module))
        self._own, self._imported = set(_assigned(self._module)), dict(_imports(nodes))
        used = [node.func for node in nodes if isinstance(node, ast.Call)]
        used += [each for node in nodes if isinstance(node, Function) for each in node.decorator_list]
        self._calls = list(filter(None, map(_dotted, used)))
        self._airflows = list(filter(None, map(self._as_airflows, self._calls)))

    def advice_for_a_plain_cell(self) -> str | None:
        if self._tests_a_dag(list(ast.walk(self._module))) and self._uses(MAKES_A_DAG):
            return NO_TEST.format(ADD_PLAY)
        if self._uses(MAKES_A_TASK) and not self._uses(MAKES_A_DAG):
            return NO_DAG.format(f", and {ADD_PLAY}")
        if self._uses(MAKES_A_DAG) or self._uses(LOOKS_UP):
            return NO_AIRFLOW
        strangers = [call for call in self._calls if self._is_unknown(call.partition(".")[0])]
        exercise, names = _answer_here() if strangers else (None, set())
        if any(call.partition(".")[0] in names or re.search(r"(?i)dag\w*\.test$", call) for call in strangers):
            return PLAY_THE_ANSWER.format(exercise.id if exercise else "FILE")
        return None

    def advice_for_a_play(self) -> str | None:
        """Under `if __name__ == "__main__":`, `dag.test()` does no harm."""
        statements = (each.value for each in self._module.body if isinstance(each, ast.Expr))
        if self._tests_a_dag(list(statements)) and self._uses(MAKES_A_DAG):
            return NO_TEST.format("the play runs the DAG")
        return NO_DAG.format("") if self._uses(MAKES_A_TASK) and not self._uses(MAKES_A_DAG) else None

    def _uses(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self._airflows))

    def _tests_a_dag(self, nodes: list[ast.AST] | list[ast.expr]) -> bool:
        return any(isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "test" for node in nodes)

    def _is_unknown(self, name: str) -> bool:
        return not (name in self._own or name in self._defined or {name, "*"} & self._imported.keys())

    def _as_airflows(self, call: str) -> str | None:
        """Its full name, if it comes from Airflow, or from nowhere as in a pasted fragment."""
        name, dot, rest = call.partition(".")
        known = self._defined.get(name)
        source = getattr(known, "__module__", None) or getattr(known, "__name__", "")
        full = self._imported.get(name) or ("" if name in self._own else f"{source}.{name}")
        if full.partition(".")[0] == "airflow":
            return f"{full}{dot}{rest}"
        return call if self._is_unknown(name) and name != "dag" else None


def _dotted(node: ast.expr) -> str:
    """`a.b.c`, or nothing if it is no such name."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, name) if start := _dotted(value):
            return f"{start}.{name}"
    return ""


def _imports(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    """Each name, and what it stands for."""
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from ((each.asname or each.name, f"{node.module}.{each.name}") for each in node.names)
        elif isinstance(node, ast.Import):
            for each in node.names:
                yield (each.asname, each.name) if each.asname else (top := each.name.partition(".")[0], top)


def _assigned(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, Function):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg


def _answer_here() -> tuple[Exercise | None, set[str]]:
    """The exercise of this notebook, and the names that its main file defines."""
    exercise = None
    with suppress(DaglingsError, OSError, SyntaxError, ValueError):
        workspace = Workspace.find()
        if exercise := workspace.exercise_here():
            return exercise, set(_assigned(ast.parse(workspace.file(exercise).read_bytes())))
    return exercise, set()
