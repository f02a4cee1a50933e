"""A report in HTML: as one page that needs no other file, or as a part of a notebook."""

from markupsafe import Markup

from daglings.text import count, excerpt, printable
from daglings.views import pictures, report_parts
from daglings.views.pages import STYLE, TEMPLATES, templates
from daglings.views.report import Report, tally
from daglings.views.scenes import MOST_TASKS

MOST_LINES, LONGEST_LINE = 200, 4000

_templates = templates(TEMPLATES)
_templates.globals.update(
    parts=report_parts,
    pictures=pictures,
    count=count,
    excerpt=excerpt,
    tally=tally,
    STYLE=Markup(STYLE),
    MOST_TASKS=MOST_TASKS,
    MOST_LINES=MOST_LINES,
    LONGEST_LINE=LONGEST_LINE,
)


def page(report: Report) -> str:
    return printable(_templates.get_template("run.html").render(report=report))


def fragment(report: Report) -> Markup:
    return Markup(printable(_templates.get_template("played.html").render(report=report)))
