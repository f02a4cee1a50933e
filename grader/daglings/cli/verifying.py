"""`verify`."""

import typer

from daglings.cli.options import CourseOption, IdsArgument, open_course


def verify(ids: IdsArgument = None, course: CourseOption = None) -> None:
    """Prove a course: starters fail, solutions pass, and wrong answers get their messages."""
    from daglings.cli.display import counted, say
    from daglings.course.model import count
    from daglings.verify.running import all_claims, problems

    opened = open_course(course)
    claims = all_claims(opened, opened.select(ids))
    failures = 0
    for claim, problem in counted(problems(claims), len(claims), "Verifying"):
        if problem:
            failures += 1
            say(f"✗ {claim.subject}: {claim.name}", "bold red")
            say(f"{problem}\n", indent=4)
    say(
        f"{len(claims) - failures} of {count(len(claims), 'claim')} hold.",
        "bold red" if failures else "bold green",
    )
    raise typer.Exit(1 if failures else 0)
