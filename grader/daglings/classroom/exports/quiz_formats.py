"""Quizzes as GIFT, for Moodle, and as QTI 1.2, for Canvas."""

import re
from pathlib import Path

from daglings.course.model import Option, Question, Quiz
from daglings.views.pages import templates

_templates = templates(Path(__file__).with_name("templates"))
_html = _templates.filters["markdown"]


def gift(quiz: Quiz) -> str:
    return (
        "\n\n".join([f"$CATEGORY: daglings/{quiz.id}", *(_gift_question(quiz, each) for each in quiz.questions)]) + "\n"
    )


def qti(quiz: Quiz) -> dict[str, bytes]:
    name = _identifier("daglings", quiz.id)
    return {
        "imsmanifest.xml": _templates.get_template("qti-manifest.xml").render(name=name).encode(),
        f"{name}/{name}.xml": _templates.get_template("qti-quiz.xml")
        .render(name=name, quiz=quiz, identifier=_identifier, asked=_asked)
        .encode(),
    }


def _identifier(*parts: str) -> str:
    """Canvas tells what a feedback is for by these words in its id, so none may hold them."""
    return re.sub(
        r"(w)(rong)|(c)(orrect)|(s)(olution)|(g)(eneral)",
        lambda found: "_".join(filter(None, found.groups())),
        "-".join(parts),
    )


def _asked(quiz: Quiz, question: Question) -> str:
    """HTML. A bank's questions are used one by one, so each carries what the introduction teaches."""
    background = f"<details><summary>Background</summary>{_html(quiz.intro)}</details>" if quiz.intro else ""
    return f"{_html(question.text)}".strip() + background


def _gift_question(quiz: Quiz, question: Question) -> str:
    answers = [f"  {_gift_mark(question, option)}{_gift_answer(option)}" for option in question.options]
    opening = f"::{_escaped(question.title)}::[html]{_escaped(_asked(quiz, question))} {{"
    return "\n".join([opening, *answers, f"  ####{_gift_text(question.explanation)}", "}"])


def _gift_mark(question: Question, option: Option) -> str:
    if not question.multiple:
        return "=" if option.right else "~"
    return f"~%{round(100 / len(question.key), 5):.7g}%" if option.right else "~%-100%"


def _gift_answer(option: Option) -> str:
    return _gift_text(option.text) + (f"#{_gift_text(option.why)}" if option.why else "")


def _gift_text(markdown: str) -> str:
    return _escaped(str(_html(markdown)).strip())


def _escaped(text: str) -> str:
    return re.sub(r"([:#={}~\\])", r"\\\1", text).replace("\n", r"\n")
