"""Fills the notebook's templates."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from daglings.checks.result import MARKS
from daglings.course.model import count, max_score
from daglings.notebook import pictures
from daglings.pages import templates

STATIC = Path(__file__).with_name("static")

_templates = templates(Path(__file__).with_name("templates"))
_templates.globals.update(
    MARKS=MARKS,
    STYLE=Markup((STATIC / "style.css").read_text(encoding="utf-8")),
    count=count,
    max_score=max_score,
    pictures=pictures,
    link=lambda path: quote(os.path.relpath(path)),  # A kernel starts in its notebook's folder.
)


def render(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(context)
