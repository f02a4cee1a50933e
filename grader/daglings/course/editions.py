"""A copy of part of a course, fit to hand out. It never holds solutions or other students' extensions."""

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from daglings.course.assignment import ASSIGNMENT_FILE, Assignment
from daglings.course.loading import COURSE_FILE, Course
from daglings.course.model import Exercise, Option, Quiz
from daglings.documents import write_whole
from daglings.errors import DaglingsError


def edition(course: Course, assignment: Assignment, *, with_keys: bool) -> dict[str, bytes]:
    """Content by path. Without keys, it also keeps only the first hint of each step."""
    files = {COURSE_FILE: _toml(course.about, "intro"), ASSIGNMENT_FILE: _toml(assignment, "extensions")}
    for item in assignment.chosen(course):
        if isinstance(item, Quiz):
            files[f"quizzes/{item.id}.toml"] = _toml(item if with_keys else _sealed(item), "id")
            continue
        folder = f"exercises/{item.track}/{item.id}"
        files[f"{folder}/exercise.toml"] = _toml(item if with_keys else _first_hints(item), "id", "track", "folder")
        for name in ("lesson.md", "checks.py", f"starter{item.suffix}"):
            files[f"{folder}/{name}"] = (item.folder / name).read_bytes()
    return files


def write_for_students(folder: Path, course: Course, assignment: Assignment) -> None:
    if folder.resolve() == course.folder or (folder / COURSE_FILE).exists() != (folder / ASSIGNMENT_FILE).exists():
        raise DaglingsError(f"{folder} holds a course of its own, which would be overwritten. Name another folder.")
    files = edition(course, assignment, with_keys=not assignment.graded)
    for name, content in files.items():
        write_whole(folder / name, content)
    # An earlier edition may have left a quiz here with its key.
    for path in (*folder.glob("exercises/*/*/*.*"), *folder.glob("quizzes/*.toml")):
        if str(path.relative_to(folder)) not in files:
            path.unlink()


def _sealed(quiz: Quiz) -> Quiz:
    questions = [
        msgspec.structs.replace(each, explanation="", options=[Option(option.text) for option in each.options])
        for each in quiz.questions
    ]
    return msgspec.structs.replace(quiz, questions=questions)


def _first_hints(exercise: Exercise) -> Exercise:
    steps = [msgspec.structs.replace(step, hints=step.hints[:-1][:1]) for step in exercise.steps]
    return msgspec.structs.replace(exercise, steps=steps)


def _toml(model: object, *left_out: str) -> bytes:
    fields: dict[str, Any] = msgspec.to_builtins(model, builtin_types=[datetime], enc_hook=str)
    kept = {name: value for name, value in fields.items() if value is not None and name not in left_out}
    return tomlkit.dumps(kept).encode()
