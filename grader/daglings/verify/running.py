"""Tests claims on all cores."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from daglings import machine
from daglings.classroom.intake.file_names import plain_name
from daglings.course.loading import Course
from daglings.course.model import Exercise, Item, Quiz
from daglings.threads import map_in_threads
from daglings.verify.claims import Claim, answer_claims, claims_about, proofs_claim
from daglings.verify.grading import Grader
from daglings.verify.notebooks import has_lab, notebooks_problem


def all_claims(course: Course, items: list[Item], seeds: int) -> list[Claim]:
    return [
        *proofs_claim(course, [item for item in items if isinstance(item, Quiz)]),
        Claim("exercises", "file names", partial(_shared_file_names, course)),
        *([Claim("notebooks", "execution", partial(notebooks_problem, course, items))] if has_lab() else []),
        *(claim for item in items for claim in claims_about(course, item)),
        *for_each_seed(answer_claims, course, items, seeds),
    ]


def for_each_seed(
    claims_of: Callable[[Grader], Iterator[Claim]], course: Course, items: list[Item], seeds: int
) -> list[Claim]:
    return [
        replace(claim, subject=f"{claim.subject}, seed {seed}") if seed else claim
        for seed in range(seeds)
        for item in items
        if isinstance(item, Exercise)
        for claim in claims_of(Grader(course, item, seed))
    ]


def _shared_file_names(course: Course) -> str | None:
    names = Counter(plain_name(item.file_name) for item in course.items if isinstance(item, Exercise))
    shared = [name for name, uses in names.items() if uses > 1]
    if not shared:
        return None
    return f"Class grading finds work by its name, whatever its case or dashes. Only one exercise can use {shared[0]}."


def problems(claims: list[Claim], *, one_by_one: bool = False) -> Iterator[tuple[Claim, str | None]]:
    return zip(claims, map_in_threads(Claim.problem, claims, 1 if one_by_one else machine.jobs()), strict=True)
