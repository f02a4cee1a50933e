"""`verify`."""

from collections import Counter
from contextlib import ExitStack
from typing import Annotated

import typer

from daglings.cli.display import counted, say
from daglings.cli.options import CourseOption, IdsArgument, open_course
from daglings.errors import DaglingsError

LiveOption = Annotated[
    bool, typer.Option("--live", help="Instead, run each model DAG on a real Airflow, and compare with the grader.")
]
MutantsOption = Annotated[
    bool, typer.Option("--mutants", help="Instead, damage each model solution in many ways. Each must lose points.")
]
SeedsOption = Annotated[
    int, typer.Option(min=1, max=100, metavar="N", help="Prove it on N sets of inputs: the default one, and others.")
]


def verify(
    ids: IdsArgument = None,
    mutants: MutantsOption = False,
    seeds: SeedsOption = 1,
    live: LiveOption = False,
    course: CourseOption = None,
) -> None:
    """Prove a course: starters fail, solutions pass, and wrong answers get their messages."""
    from daglings.runtime.remembered import forget
    from daglings.text import count
    from daglings.verify.live import live_claims
    from daglings.verify.mutants.claims import HARMLESS, MUTANT, REWRITE, mutant_claims
    from daglings.verify.notebooks import has_lab
    from daglings.verify.running import all_claims, for_each_seed, problems

    if live and (mutants or seeds > 1):
        raise DaglingsError("`--live` only runs the model solutions. Leave out `--mutants` and `--seeds`.")
    opened = open_course(course)
    items, failures = opened.select(ids), 0
    forget(only_stale=True)
    with ExitStack() as stack:
        if live:
            claims = stack.enter_context(live_claims(opened, items))
        else:
            claims = for_each_seed(mutant_claims, opened, items, seeds) if mutants else all_claims(opened, items, seeds)
        for claim, problem in counted(problems(claims, one_by_one=live), len(claims), "Verifying"):
            if problem:
                failures += 1
                say(f"✗ {claim.subject}: {claim.name}", "bold red")
                say(f"{problem}\n", indent=4)
    if mutants:
        kinds = Counter(claim.kind for claim in claims)
        made, harmless = (kinds[MUTANT] + kinds[HARMLESS]) // seeds, kinds[HARMLESS] // seeds
        say(f"{count(made, MUTANT)}, {harmless:,} listed as harmless, and {count(kinds[REWRITE] // seeds, REWRITE)}.")
    say(
        f"{len(claims) - failures:,} of {count(len(claims), 'claim')} hold.",
        "bold red" if failures else "bold green",
    )
    if not (live or mutants or has_lab()):
        say("The notebooks were not run: that needs daglings with its `lab` extra.", "yellow")
    raise typer.Exit(1 if failures else 0)
