"""What a file's source shows about a DAG or a task that Airflow did not find in it."""

import ast
from collections.abc import Iterator
from contextlib import suppress


def why_no_dag(source: str) -> tuple[str, str] | None:
    """The kind and the advice."""
    tree = _parsed(source)
    called = _called(tree)
    makers = [each for each in _functions(tree) if _has_decorator(each, "dag") or "DAG" in _called(each)]
    if uncalled := next((each for each in makers if each.name not in called), None):
        if not _has_decorator(uncalled, "dag"):
            return "dag-not-called", f"The DAG is made in `{uncalled.name}`, which nothing calls."
        advice = "A function with `@dag` makes its DAG only when it is called. Call it at the end of the file."
        return "dag-not-called", advice
    guards = (node for node in tree.body if isinstance(node, ast.If) and "__name__" in _names(node.test))
    if {"DAG", *(each.name for each in makers)} & {name for guard in guards for name in _called(guard)}:
        advice = "Airflow imports the file, so code under `if __name__ == '__main__'` never runs. Move the DAG out."
        return "dag-under-main", advice
    return None


def why_no_task(source: str, task_id: str) -> str:
    """The advice, or an empty text."""
    tree = _parsed(source)
    for function in [each for each in _functions(tree) if each.name == task_id][-1:]:
        if _has_decorator(function, "task") and task_id not in _called(tree):
            return "A function with `@task` becomes a task only when it is called inside the DAG."
        values = (node.value for node in ast.walk(tree) if isinstance(node, ast.Expr | ast.Assign))
        is_run_at_once = any(isinstance(each, ast.Call) and _name(each) == task_id for each in values)
        if not function.decorator_list and (is_run_at_once or task_id not in _names(tree)):
            return f"`{task_id}` is a plain function. It becomes a task through `@task` or a `PythonOperator`."
    for call in _outside_any_block(tree):
        given = {each.arg: each.value for each in call.keywords}
        if _name(call) == task_id and "dag" not in given:
            return f"`{task_id}` is called outside the DAG's `with` block, so it joins no DAG."
        if getattr(given.get("task_id"), "value", None) == task_id and "dag" not in given:
            return "An operator joins a DAG only inside its `with` block, or through its `dag` argument."
    return ""


def _parsed(source: str) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse(source.removeprefix("\ufeff"))
    return ast.Module([], [])


def _functions(tree: ast.AST) -> Iterator[ast.FunctionDef]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def _outside_any_block(tree: ast.Module) -> Iterator[ast.Call]:
    statements = (node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr))
    return (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))


def _has_decorator(function: ast.FunctionDef, name: str) -> bool:
    return any(name in _names(getattr(each, "func", each)) for each in function.decorator_list)


def _names(tree: ast.AST) -> set[str]:
    return {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(tree)}


def _called(tree: ast.AST) -> set[str]:
    """Directly, or through a method such as `expand`."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {name for call in calls for name in (_name(call), getattr(getattr(call.func, "value", None), "id", ""))}


def _name(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")
