"""Damage to what is not Python: templates, SQL, shell commands and configuration files."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from daglings.verify.mutants.source import Edit, Source, is_text

Rules = list[tuple[str, str | Callable[[re.Match[str]], str]]]

NUMBER = r"(?<![\w.$%{])\d+(?![\w.])"
NUMBERS: Rules = [(NUMBER, lambda found: str(int(found[0]) + 1)), (NUMBER, lambda found: str(abs(int(found[0]) - 1)))]
TEMPLATES: Rules = [
    (r"\{\{([^{}]*)\}\}", r"{\1}"),
    (r"\{\{ *ds *\}\}", "{{ macros.datetime.now().date() }}"),
    (r"\bdata_interval_start\b", "data_interval_end"),
    (r"\bdata_interval_end\b", "data_interval_start"),
    (r"(?<=xcom_pull\()task_ids=[^,)]*", ""),
]
SQL: Rules = [
    (r"([<>])=", r"\1"),
    (r"(?<![<>-])([<>])(?![=>])", r"\1="),
    (r"(?<![<>!=])=(?![^{}]*\}\})", ">="),
    (r"(?<![<>!=])=(?![^{}]*\}\})", "<="),
    (r"(?i)\bAND\b", "OR"),
    (r"(?i)\sWHERE\s(?=\S)", " WHERE 1 OR "),
    (r"(?i)\bsum\(", "max("),
    (r"(?i)\bDISTINCT ", ""),
    (r"(?i)\bOR (?:REPLACE|IGNORE) ", ""),
    (r"(?<=GROUP BY )(\w+), \w+", r"\1"),
]
COMMANDS: Rules = [(r"(?<= )>(?= )", ">>")]
GLOBS: Rules = [(r"\*\.\w+(?=.$)", r"\g<0>*"), (r"\*\.\w+(?=.$)", "*")]
SCRIPTS: Rules = [
    *COMMANDS,
    *NUMBERS,
    (r"(?<=\s)--?[A-Za-z][\w-]*(?=\s|\))", ""),
    (r'"\$@"', ""),
    (r"(?m)^[ \t]*(?!(?:fi|done|else|esac|then|do)\b)[a-z].*(?<!\\|\{)(?<!then)(?<!\bdo)$", ":"),
    (r"(?<=\S)\n\Z", " || true\n"),
]
SETTINGS: Rules = [
    *NUMBERS,
    (r"(?m)^\w+ *[=:].*$", ""),
    (r"(?m)^\[\w+\]$", "[elsewhere]"),
    (r"\bTrue\b", "False"),
    (r"\bFalse\b", "True"),
]
BY_SUFFIX = {".sh": SCRIPTS, ".cfg": SETTINGS, ".sql": [*SQL, *TEMPLATES, *NUMBERS]}


def damage_file(text: str, suffix: str) -> Iterator[Edit]:
    code = re.sub(r"(?m)(?:^|(?<=\s))(?:#|-- ).*", lambda comment: " " * len(comment[0]), text)
    return _edits(code, BY_SUFFIX.get(suffix, []))


def damage_literals(source: Source) -> Iterator[Edit]:
    for node in filter(is_text, source.nodes(ast.expr)):
        if isinstance(source.parent(node), ast.Expr):  # A docstring.
            continue
        text, start = source.of(node), source.span(node)[0]
        is_sql = re.search(r"(?is)\bSELECT\b.*\bFROM\b|\bDELETE FROM\b|\bINSERT\b.*\bINTO\b|\bUPDATE\b.*\bSET\b", text)
        rules = [*(SQL if is_sql else [*COMMANDS, *GLOBS]), *(TEMPLATES if isinstance(node, ast.Constant) else [])]
        for edit in _edits(text, rules):
            yield replace(edit, start=start + edit.start, end=start + edit.end, scope=source.scope(node))
    ends = {"data_interval_start", "data_interval_end"}
    for name in source.nodes(ast.Name) if ends <= {each.arg for each in source.nodes(ast.arg)} else ():
        if name.id in ends:
            yield source.replacing(name, min(ends - {name.id}))


def _edits(text: str, rules: Rules) -> Iterator[Edit]:
    for pattern, new in rules:
        for found in re.finditer(pattern, text):
            replacement = found.expand(new) if isinstance(new, str) else new(found)
            yield Edit(*found.span(), replacement, f"drop {found[0]}" if replacement in ("", ":") else "")
