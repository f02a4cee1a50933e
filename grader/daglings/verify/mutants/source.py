"""A Python file's syntax tree, and edits that leave the rest of its text as it is."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Spanned = ast.expr | ast.stmt | ast.keyword


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    new: str
    name: str = ""
    """What it does, where the old and the new text would not say so."""
    scope: str = ""
    """The task or the function that it is in."""

    def applied(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.end :]


class Source:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = ast.parse(text)
        self._lines = text.split("\n")
        self._starts = list(accumulate((len(line) + 1 for line in self._lines), initial=0))
        self._parents = {child: parent for parent in ast.walk(self.tree) for child in ast.iter_child_nodes(parent)}

    def nodes(self, kind: type[Node] | tuple[type[Node], ...]) -> Iterator[Node]:
        """None from within an f-string, whose parts have no reliable place before Python 3.12."""
        for node in ast.walk(self.tree):
            if isinstance(node, kind) and not any(isinstance(each, ast.JoinedStr) for each in self.around(node)):
                yield node

    def functions(self) -> Iterator[Function]:
        return (node for node in self.nodes(ast.stmt) if isinstance(node, Function))

    def with_body(self, function: Function, body: str, name: str) -> Edit:
        start, end = self.span(function.body[0])[0], self.span(function.body[-1])[1]
        margin = self.text[self.text.rfind("\n", 0, start) + 1 : start]
        if margin.strip():  # The body is on the line of its `def`.
            margin, body = margin.removesuffix(margin.lstrip()) + "    ", f"\n{body}"
        return Edit(start, end, body.replace("\n", f"\n{margin}"), name, function.name)

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._parents.get(node)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """Innermost first."""
        while parent := self.parent(node):
            yield (node := parent)

    def span(self, node: Spanned) -> tuple[int, int]:
        def offset(line: int | None, column: int | None) -> int:
            index = (line or 1) - 1
            return self._starts[index] + len(self._lines[index].encode()[:column].decode())

        return offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)

    def of(self, node: Spanned) -> str:
        return self.text[slice(*self.span(node))]

    def replacing(self, node: Spanned, new: str, name: str = "") -> Edit:
        return Edit(*self.span(node), new, name or f"{self._described(node)} → {new}", self.scope(node))

    def _described(self, node: Spanned) -> str:
        """With enough of its surroundings to tell it from its like."""
        parent = self.parent(node)
        if isinstance(parent, ast.Dict) and node in parent.values and (key := parent.keys[parent.values.index(node)]):
            return f"{self.of(key)}: {self.of(node)}"
        if isinstance(parent, ast.keyword | ast.Assign):
            return self.of(parent)
        is_short = isinstance(parent, ast.expr) and len(around := self.of(parent)) < 50
        return f"in {around}, {self.of(node)}" if is_short else self.of(node)

    def with_argument(self, call: ast.expr, argument: str) -> Edit:
        """`call` may also be a bare decorator."""
        if not isinstance(call, ast.Call):
            return self.replacing(call, f"{self.of(call)}({argument})", f"add {argument}")
        given: list[Spanned] = [*call.args, *call.keywords]
        longer = f"{self.of(call.func)}({', '.join([*map(ast.unparse, given), argument])})"
        return Edit(*self.span(call), longer, f"add {argument}", self.scope(call.func))

    def scope(self, node: ast.AST) -> str:
        for outer in self.around(node):
            if isinstance(outer, ast.Call) and (identity := id_given(outer)):
                return ast.unparse(identity).removeprefix("f").strip("'") if is_text(identity) else self.of(identity)
            if isinstance(outer, Function):
                return outer.name
        return ""


def called(node: ast.AST) -> str:
    """The last name in `a.b(...)`, or in a bare decorator."""
    function = node.func if isinstance(node, ast.Call) else node
    return getattr(function, "attr", None) or getattr(function, "id", "")


def keyword(call: ast.expr, name: str) -> ast.expr | None:
    return next((each.value for each in getattr(call, "keywords", ()) if each.arg == name), None)


def id_given(call: ast.Call) -> ast.expr | None:
    """Of a task or a DAG."""
    first = call.args[0] if call.args and called(call) == "DAG" else None
    return keyword(call, "task_id") or keyword(call, "dag_id") or first


def is_text(node: ast.AST | None) -> bool:
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def is_task_decorator(node: ast.expr) -> bool:
    return "task" in ast.unparse(node).partition("(")[0].split(".")


def is_arrow(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.RShift | ast.LShift)
