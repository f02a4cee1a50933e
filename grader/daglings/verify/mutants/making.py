"""All the mutants of a model solution, each under a name that survives edits elsewhere in the file."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import PurePosixPath

from daglings.course.trees import Tree, is_code
from daglings.verify.mutants import dags, python, texts
from daglings.verify.mutants.rewrites import rewrites
from daglings.verify.mutants.source import Edit, Source

LONGEST_NAME = 100


@dataclass(frozen=True)
class Variant:
    name: str
    tree: Tree
    place: str


def mutants_of(tree: Tree, upstream: Mapping[str, int]) -> Iterator[Variant]:
    """`upstream` says how many tasks each one waits for."""
    uses: Counter[str] = Counter()
    for path, text, suffix in _code(tree):
        seen = {_meaning(text, suffix)}
        for edit in sorted(_edits(text, suffix, upstream), key=lambda edit: edit.start):
            changed = edit.applied(text)
            if (meaning := _meaning(changed, suffix)) is None or meaning in seen:
                continue
            seen.add(meaning)
            name = _name(text, edit, "" if path == next(iter(tree)) else path)
            uses[name] += 1
            place = f"{path}, line {text.count(chr(10), 0, edit.start) + 1}"
            yield Variant(f"{name} ({uses[name]})" if uses[name] > 1 else name, tree | {path: changed.encode()}, place)


def rewrites_of(tree: Tree) -> Iterator[Variant]:
    """Each changes all the files that it applies to."""
    changed: dict[str, Tree] = {}
    for path, text, suffix in _code(tree):
        for name, new in rewrites(text, suffix):
            changed.setdefault(name, {})[path] = new.encode()
    return (Variant(name, tree | files, ", ".join(files)) for name, files in changed.items())


def _code(tree: Tree) -> Iterator[tuple[str, str, str]]:
    for path, content in tree.items():
        if is_code(path) and (suffix := PurePosixPath(path).suffix) in (".py", *texts.BY_SUFFIX):
            yield path, decode_source(content), suffix


def _edits(text: str, suffix: str, upstream: Mapping[str, int]) -> Iterator[Edit]:
    if suffix == ".py":
        source = Source(text)
        yield from (*dags.damage(source, upstream), *texts.damage_literals(source), *python.damage(source))
    else:
        yield from texts.damage_file(text, suffix)


def _meaning(text: str, suffix: str) -> str | None:
    """The same for two edits that come to the same thing, and None for what is not Python any more."""
    try:
        return ast.dump(ast.parse(text)) if suffix == ".py" else text
    except SyntaxError:
        return None


def _name(text: str, edit: Edit, path: str) -> str:
    before = re.search(r"(?:\S+ +){0,2}\S*$", text[: edit.start].rpartition("\n")[2])
    lead = before[0] if before else ""
    name = edit.name or f"{lead}{text[edit.start : edit.end]} → {edit.new}"
    name = " ".join(name.replace('__import__("pendulum")', "pendulum").replace('"', "'").split()).replace("\\", "")
    return ": ".join(filter(None, [path, edit.scope, name[:LONGEST_NAME].strip()]))
