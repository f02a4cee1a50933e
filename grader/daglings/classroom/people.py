"""Recognises one student across a download, a roster and a gradebook."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from daglings.classroom.tables import Table, heading_key, read_table

Key = tuple[str, str]
"""A kind and a value. The kind `any` matches every other."""

KINDS = {
    "github": ("github", "github username", "github login", "github handle", "github user"),
    "canvas": ("canvas id", "canvas user id"),
    "email": ("email", "email address", "mail"),
    "id": ("sis user id", "sis login id", "student id", "student number", "sid", "id number", "gradebook id"),
    "any": ("identifier", "roster identifier", "id", "user id", "username", "login"),
    "name": ("student", "name", "full name", "student name"),
}
NAME_PARTS = (("first name", "given name"), ("last name", "surname", "family name"))
KIND_OF = {heading_key(heading): kind for kind, headings in KINDS.items() for heading in headings}
PLATFORM_KINDS = ("canvas", "participant")


@dataclass(frozen=True, eq=False)
class Person:
    name: str
    keys: list[Key]
    row: list[str]


def normal(value: str) -> str:
    """Spreadsheets drop leading zeros, and platforms differ on letter case."""
    text = unicodedata.normalize("NFKC", value).strip().casefold().lstrip("@'")
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text)


def _lookup_forms(kind: str, value: str) -> set[Key]:
    words = " ".join(sorted(re.findall(r"[^\W_]+", normal(value))))
    if kind == "any":
        return {("name", words), *((other, normal(value)) for other in (*KINDS, *PLATFORM_KINDS) if other != "name")}
    if kind == "email":  # Canvas often has it as the login id.
        return {("email", normal(value)), ("id", normal(value))}
    return {(kind, words if kind == "name" else normal(value))}


class Directory:
    """The people of one roster or gradebook."""

    def __init__(self, table: Table, kinds: dict[int, str] | None = None) -> None:
        self.table = table
        named = {index: KIND_OF[key] for index, key in enumerate(map(heading_key, table.header)) if key in KIND_OF}
        self._kinds = named | (kinds or {})
        role = table.column("role")
        students = [row for row in table.rows if role is None or normal(row[role]) in ("", "student")]
        self.people = [person for person in map(self._person, students) if person.keys]
        self._index: dict[Key, set[Person]] = defaultdict(set)
        for person in self.people:
            for form in (form for key in person.keys for form in _lookup_forms(*key)):
                self._index[form].add(person)

    def find(self, keys: Iterable[Key]) -> Person | None:
        """The first key that fits anyone decides. If it fits several, or a platform's own id fits none, nobody does."""
        for kind, value in keys:
            if fitting := {person for form in _lookup_forms(kind, value) for person in self._index.get(form, ())}:
                return fitting.pop() if len(fitting) == 1 else None
            if kind in PLATFORM_KINDS and kind in self._kinds.values():
                return None
        return None

    def _person(self, row: list[str]) -> Person:
        keys = [(kind, row[index].strip()) for index, kind in self._kinds.items() if row[index].strip()]
        keys = [(kind, re.sub(r"\D", "", value) if kind == "participant" else value) for kind, value in keys]
        parts = (self.table.column(*headings) for headings in NAME_PARTS)
        if whole_name := " ".join(row[index].strip() for index in parts if index is not None).strip():
            keys.append(("name", whole_name))
        order = [*PLATFORM_KINDS, "email", "id", "any", "github", "name"]
        keys.sort(key=lambda key: order.index(key[0]))
        return Person(next((value for kind, value in keys if kind == "name"), keys[0][1] if keys else ""), keys, row)


def is_identity_heading(heading: str) -> bool:
    return heading_key(heading) in {*KIND_OF, *(heading_key(name) for names in NAME_PARTS for name in names)}


def read_roster(path: Path) -> Directory:
    table = read_table(path, is_identity_heading, "students, such as github_username, email, student_id or name")
    # Classroom 50 calls the GitHub login `username`. Elsewhere a roster has a column that says GitHub.
    login = table.column("username") if table.column(*KINDS["github"]) is None else None
    return Directory(table, {} if login is None else {login: "github"})
