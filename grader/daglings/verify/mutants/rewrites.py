"""Other ways to write the same solution. Each must keep full marks."""

import ast
import re
from collections.abc import Callable, Iterator
from datetime import timedelta

from daglings.verify.mutants.dags import PRESETS
from daglings.verify.mutants.source import called, is_arrow, is_task_decorator, keyword

MIRRORED: dict[type[ast.cmpop], ast.cmpop] = {
    ast.Lt: ast.Gt(),
    ast.LtE: ast.GtE(),
    ast.Gt: ast.Lt(),
    ast.GtE: ast.LtE(),
    ast.Eq: ast.Eq(),
    ast.NotEq: ast.NotEq(),
}
SEE_NAMES = ("locals", "vars", "eval")
REMARK = "# TODO: schedule_interval, try/except, sleep(60) and datetime.now() are only words here."


def rewrites(text: str, suffix: str) -> Iterator[tuple[str, str]]:
    """A name and a text for each."""
    comment = REMARK.replace("#", "--") if suffix == ".sql" else REMARK
    yield "saved on Windows, with a comment", f"{text}\n{comment}\n".replace("\n", "\r\n")
    if suffix == ".cfg":
        yield "colons, and small letters in values", re.sub(r"(?m)^(\w+) *= *(.*)", _respelt_setting, text)
    if suffix == ".py":
        kinds: dict[str, tuple[Callable[[ast.AST], None], ...]] = {
            "spelt another way": (_mirror_comparison, _turn_arrows, _respell_schedule, _in_seconds, _rename_locals),
            "documented and talkative": (_document, _talk),
        }
        for name, changes in kinds.items():
            tree = ast.parse(text)
            for node in list(ast.walk(tree)):
                for change in changes:
                    change(node)
            yield name, ast.unparse(ast.fix_missing_locations(tree)) + "\n"


def _respelt_setting(setting: re.Match[str]) -> str:
    return f"{setting[1]}:{setting[2].lower() if setting[2] in ('True', 'False') else setting[2]}"


def _mirror_comparison(node: ast.AST) -> None:
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and (mirrored := MIRRORED.get(type(node.ops[0]))):
        node.left, node.ops, node.comparators = node.comparators[0], [mirrored], [node.left]


def _turn_arrows(node: ast.AST) -> None:
    """`a >> b >> c` becomes `c << b << a`."""
    if not isinstance(node, ast.Expr):
        return
    rest: ast.expr = node.value
    turned: list[ast.expr] = []
    while isinstance(rest, ast.BinOp) and isinstance(rest.op, ast.RShift):
        turned.append(rest.right)
        rest = rest.left
    calls = [called(each) for link in [*turned, rest] for each in ast.walk(link) if isinstance(each, ast.Call)]
    # The order of two calls of one task decides their ids.
    if turned and not any(map(is_arrow, [*turned, rest])) and len(set(calls)) == len(calls):
        node.value = ast.parse(" << ".join(f"({ast.unparse(each)})" for each in [*turned, rest]), mode="eval").body


def _respell_schedule(node: ast.AST) -> None:
    if isinstance(node, ast.Constant) and node.value in PRESETS:
        node.value = PRESETS[str(node.value)]


def _in_seconds(node: ast.AST) -> None:
    if isinstance(node, ast.Call) and called(node) == "timedelta" and not node.args:
        parts = {each.arg: each.value.value for each in node.keywords if isinstance(each.value, ast.Constant)}
        if len(parts) == len(node.keywords):
            node.keywords = [ast.keyword("seconds", ast.Constant(timedelta(**parts).total_seconds()))]  # type: ignore[arg-type]


def _rename_locals(node: ast.AST) -> None:
    if not isinstance(node, ast.FunctionDef):
        return
    inside = [each for statement in node.body for each in ast.walk(statement)]
    if any(isinstance(each, ast.Global | ast.Nonlocal | ast.ClassDef) or called(each) in SEE_NAMES for each in inside):
        return
    names = [each for each in inside if isinstance(each, ast.Name)]
    bound_otherwise = {getattr(each, field, None) for each in ast.walk(node) for field in ("arg", "name", "asname")}
    own = {name.id for name in names if isinstance(name.ctx, ast.Store)} - bound_otherwise
    for name in names:
        name.id = f"my_{name.id}" if name.id in own else name.id


def _document(node: ast.AST) -> None:
    if not isinstance(node, ast.Call) or any(each.arg is None for each in node.keywords):  # `**` may hold them.
        return
    extras: dict[str, object] = {}
    if called(node) == "DAG":
        extras = {"description": "An answer", "tags": ["mine"], "doc_md": "Notes"}
    elif keyword(node, "task_id") and re.search("(?:Operator|Sensor)$", called(node)):
        extras = {"doc_md": "Notes"}
    for name, value in extras.items():
        if not keyword(node, name):
            node.keywords.append(ast.keyword(name, ast.parse(repr(value), mode="eval").body))


def _talk(node: ast.AST) -> None:
    if isinstance(node, ast.FunctionDef) and any(map(is_task_decorator, node.decorator_list)):
        node.body.insert(ast.get_docstring(node) is not None, ast.parse("print('Starting')").body[0])
        if not isinstance(node.body[-1], ast.Return):
            node.body += ast.parse("print('Finished')").body
