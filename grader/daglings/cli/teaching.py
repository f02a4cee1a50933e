"""`grade`, `override`, `export`, and the command that exported autograders run."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from daglings.cli.display import counted, say, waiting
from daglings.cli.options import AssignmentOption, CourseOption, course_folder
from daglings.course.loading import Course
from daglings.course.model import count

OutOption = Annotated[Path, typer.Option(metavar="DIR", help="Where the results are kept.")]
ATTENTION_SHOWN = 15


def grade(
    submissions: Annotated[
        Path, typer.Argument(metavar="SUBMISSIONS", help="A folder for each student, or a platform's download.")
    ],
    out: OutOption,
    only: Annotated[list[str] | None, typer.Option(metavar="ID", help="Grade just this. Can be repeated.")] = None,
    assignment: AssignmentOption = None,
    roster: Annotated[Path | None, typer.Option(metavar="CSV", help="Joins GitHub logins to gradebook ids.")] = None,
    gradebook: Annotated[Path | None, typer.Option(metavar="CSV", help="Your Canvas or Moodle export.")] = None,
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help="By default, one for each core.")] = None,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Grade though the kernel cannot confine. Disposable machines only.")
    ] = False,
    course: CourseOption = None,
) -> None:
    """Grade a class. Run it again to resume, or to regrade what has changed."""
    from daglings.checks.grading import WARMING, start_warming
    from daglings.classroom.gradebooks import Gradebook
    from daglings.classroom.grading import ClassGrading
    from daglings.classroom.intake.layouts import hand_ins
    from daglings.classroom.people import read_roster
    from daglings.classroom.publishing import owning, publish
    from daglings.classroom.safety import require_confinement
    from daglings.course.assignment import read_assignment

    opened = Course(course_folder(course))
    asked = read_assignment(assignment, opened, only)
    lists = (read_roster(roster) if roster else None, Gradebook(gradebook, asked) if gradebook else None)
    grading = ClassGrading(opened, asked, hand_ins(submissions, out), out, *lists)
    if not unconfined and any(item.kind == "exercise" for item in grading.items):
        with waiting(WARMING):
            start_warming()
            require_confinement([submissions, out, opened.folder])
    with owning(out):
        marks = list(counted(grading.marks(jobs), len(grading.students), "Grading"))
        files = publish(grading, marks)

    say(f"{count(len(marks), 'student')}. In {out}: {', '.join(files)}.", "bold")
    attention = [mark for mark in marks if mark.status not in ("graded", "overridden")]
    attention.sort(key=lambda mark: mark.status == "incomplete")
    for mark in attention[:ATTENTION_SHOWN]:
        say(f"{mark.status:10} {mark.student}: {' '.join(mark.notes)[:200]}", "yellow", indent=2)
    if len(attention) > ATTENTION_SHOWN:
        say(f"{len(attention) - ATTENTION_SHOWN} more have notes in grades.csv.", indent=2)
    for warning in grading.loose_ends():
        say(warning, "yellow")
    raise typer.Exit(2 if any(mark.status == "fault" for mark in marks) else 0)


def override(
    student: Annotated[str, typer.Argument(metavar="STUDENT", help="As in grades.csv.")],
    score: Annotated[float, typer.Argument(metavar="SCORE", help="On the assignment's scale.")],
    out: OutOption,
    reason: Annotated[str, typer.Option(help="The student sees this.")],
    item: Annotated[str | None, typer.Option(metavar="ID", help="By default, the whole assignment.")] = None,
) -> None:
    """Set a score by hand. It survives regrading."""
    from daglings.classroom.overrides import OVERRIDES_FILE, add_override

    add_override(out, student, item, score, reason)
    print(f"Saved in {out / OVERRIDES_FILE}. Run `daglings grade` again to update the files.")


def export(
    kind: Literal["github", "classroom50", "gradescope", "gift", "qti"],
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    assignment: AssignmentOption = None,
    course: CourseOption = None,
) -> None:
    """Make a template repository, an autograder, or quiz files for Moodle or Canvas."""
    from daglings.classroom.exports.bundles import EXPORTS
    from daglings.course.assignment import read_assignment

    opened = Course(course_folder(course))
    print(EXPORTS[kind](opened, read_assignment(assignment, opened), folder))


def autograde(
    platform: Literal["github", "classroom50", "gradescope"], submission: Path, course: CourseOption = None
) -> None:
    """Grade one submission, and report as that platform expects."""
    from daglings.classroom.exports.platforms import AUTOGRADERS

    raise typer.Exit(AUTOGRADERS[platform](Course(course_folder(course)), submission.absolute()))
