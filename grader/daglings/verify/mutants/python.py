"""Damage that any Python program can suffer."""

import ast
from collections.abc import Iterator
from textwrap import indent

from daglings.verify.mutants.source import Edit, Source, called, is_arrow, is_text

COMPARISONS: dict[type[ast.cmpop], tuple[str, ...]] = {
    ast.Lt: ("<=", ">"),
    ast.LtE: ("<", ">"),
    ast.Gt: (">=", "<"),
    ast.GtE: (">", "<"),
    ast.Eq: ("!=",),
    ast.NotEq: ("==",),
    ast.In: ("not in",),
    ast.NotIn: ("in",),
    ast.Is: ("is not",),
    ast.IsNot: ("is",),
}
OPERATORS: dict[type[ast.operator], str] = {
    ast.Add: "-",
    ast.Sub: "+",
    ast.Mult: "+",
    ast.FloorDiv: "*",
    ast.BitAnd: "|",
    ast.BitOr: "&",
}
CALLS = {"min": "max", "max": "min", "sum": "max", "any": "all", "all": "any", "rglob": "glob", "glob": "rglob"}
STATEMENTS = (
    *(ast.Expr, ast.AugAssign, ast.Assign, ast.Delete, ast.Assert, ast.Raise, ast.Return),
    *(ast.If, ast.For, ast.AsyncFor, ast.Break, ast.Continue),
)
YEARS_LATER = 40
ESSENTIAL = ("task_id", "dag_id", "python_callable", "bash_command")
"""Without one, no file loads."""


def damage(source: Source) -> Iterator[Edit]:
    for kind in (_comparisons, _logic, _constants, _statements, _arguments, _members, _loops, _calls, _swallowing):
        yield from kind(source)


def _comparisons(source: Source) -> Iterator[Edit]:
    for node in source.nodes(ast.Compare):
        for left, operator, right in zip([node.left, *node.comparators], node.ops, node.comparators, strict=False):
            for sign in COMPARISONS[type(operator)]:
                yield _between(source, left, right, sign)


def _logic(source: Source) -> Iterator[Edit]:
    for node in source.nodes(ast.BoolOp):
        for part in node.values:
            others = ast.BoolOp(node.op, [each for each in node.values if each is not part])
            yield source.replacing(node, f"({ast.unparse(others)})", f"drop {source.of(part)}")
    for operation in source.nodes(ast.BinOp):
        is_division = isinstance(operation.op, ast.Div) and type(getattr(operation.right, "value", "")) in (int, float)
        if sign := "*" if is_division else OPERATORS.get(type(operation.op)):  # `/` also joins paths.
            yield _between(source, operation.left, operation.right, sign)
    for branch in source.nodes((ast.If, ast.IfExp)):
        if isinstance(branch, ast.If | ast.IfExp):
            yield source.replacing(branch.test, "True", f"always {source.of(branch.test)}")


def _between(source: Source, left: ast.expr, right: ast.expr, sign: str) -> Edit:
    start, end = source.span(left)[1], source.span(right)[0]
    gap = source.text[start:end]
    new = gap.replace(gap.strip("() \n"), sign)
    return Edit(start, end, new, f"make it {source.of(left)} {sign} {source.of(right)}", source.scope(left))


def _constants(source: Source) -> Iterator[Edit]:
    for node in source.nodes(ast.Constant):
        if isinstance(node.value, bool):
            yield source.replacing(node, str(not node.value))
        elif isinstance(node.value, int | float):
            steps: tuple[int, ...] = (1,) if node.value < 2 else (1, -1)
            if isinstance(call := source.parent(node), ast.Call) and called(call) in ("datetime", "date"):
                steps = (
                    (YEARS_LATER,)
                    if node is call.args[0]
                    else ()
                    if node in call.args[1:2]
                    else (1 if node.value < 28 else -1,)
                )
            for step in steps:
                yield source.replacing(node, str(node.value + step))


def _statements(source: Source) -> Iterator[Edit]:
    for node in source.nodes(ast.stmt):
        value = getattr(node, "value", None)
        if not isinstance(node, STATEMENTS) or (
            isinstance(node, ast.Expr) and (is_text(value) or is_arrow(node.value))
        ):
            continue
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name | ast.Tuple):
            continue  # Its name would be undefined.
        if not source.of(node).startswith("elif"):
            yield source.replacing(node, "pass", f"drop {source.of(node).splitlines()[0]}")


def _arguments(source: Source) -> Iterator[Edit]:
    for call in source.nodes(ast.Call):
        for argument in call.keywords:
            if argument.arg not in ESSENTIAL:
                yield source.replacing(argument, "**{}", f"drop {source.of(argument)}")


def _members(source: Source) -> Iterator[Edit]:
    for table in source.nodes(ast.Dict):
        for key, value in zip(table.keys, table.values, strict=True):
            if key:
                span = source.span(key)[0], source.span(value)[1]
                yield Edit(*span, "**{}", f"drop {source.text[slice(*span)]}", source.scope(table))
    for members in source.nodes(ast.List):
        for member in members.elts if len(members.elts) > 1 else ():
            kept = f"*[{source.of(member)}][:0]"  # Beside an arrow, the task must still be made.
            yield source.replacing(member, kept, f"drop {source.of(member)} from {source.of(members)}")


def _loops(source: Source) -> Iterator[Edit]:
    for loop in source.nodes(ast.AST):
        if isinstance(loop, ast.For | ast.comprehension):
            items = source.of(loop.iter)
            yield source.replacing(loop.iter, f"list({items})[:-1]", f"skip the last of {items}")
        elif isinstance(loop, ast.While) and not loop.orelse:
            end = source.span(loop)[1]
            once = f"\n{' ' * loop.body[0].col_offset}break"
            yield Edit(end, end, once, f"go only once through while {source.of(loop.test)}", source.scope(loop))


def _calls(source: Source) -> Iterator[Edit]:
    for call in source.nodes(ast.Call):
        end = source.span(call.func)[1]
        if other := CALLS.get(name := called(call)):
            yield Edit(end - len(name), end, other, f"{name} → {other}", source.scope(call))
        elif name in ("write_text", "write_bytes") and isinstance(call.func, ast.Attribute):
            appending = "open('a', 1).write" if name == "write_text" else "open('ab', 0).write"
            yield Edit(end - len(name), end, appending, f"append in place of {name}", source.scope(call))
        elif name == "open":
            for mode in (each for each in call.args if isinstance(each, ast.Constant) and each.value in ("w", "wb")):
                yield source.replacing(mode, source.of(mode).replace("w", "a"))


def _swallowing(source: Source) -> Iterator[Edit]:
    for function in source.functions():
        can_fail = any(
            isinstance(node, ast.Raise) or (isinstance(node, ast.Call) and called(node) != "print")
            for statement in function.body
            for node in ast.walk(statement)
        )
        if can_fail and not function.name.startswith("__"):
            body = indent("\n".join(map(ast.unparse, function.body)), "    ")
            yield source.with_body(function, f"try:\n{body}\nexcept Exception:\n    pass", "swallow errors")
