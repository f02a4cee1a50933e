"""Each mutant loses points unless it is listed as harmless, and each rewrite keeps them all."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from daglings.checks.submission import Submission
from daglings.checks.worlds import world_of
from daglings.course.samples import SAMPLES_FILE, read_samples
from daglings.course.work import Work
from daglings.verify.claims import Claim, layout_claim
from daglings.verify.grading import Grader, told
from daglings.verify.mutants.making import Variant, mutants_of, rewrites_of

MUTANT, HARMLESS, REWRITE = "mutant", "harmless mutant", "rewrite"


def mutant_claims(grader: Grader) -> Iterator[Claim]:
    exercise = grader.exercise
    model = exercise.solution_files()
    if (layout := layout_claim(exercise)).problem():
        yield layout
        return
    # Were the model itself to fail, every mutant would lose points.
    yield Claim(exercise.id, "model solution", partial(grader.passes, model))
    try:
        mutants = list(mutants_of(model, _upstream(grader)))
    except (SyntaxError, UnicodeError):  # The claim above says where.
        return
    harmless = {name for group in read_samples(exercise).harmless for name in group.mutants}
    yield Claim(exercise.id, "list of harmless mutants", partial(_unknown, harmless, mutants))
    for mutant in mutants:
        is_harmless = mutant.name in harmless
        test = partial(_judge, grader, mutant, is_harmless)
        yield Claim(exercise.id, mutant.name, test, HARMLESS if is_harmless else MUTANT)
    for rewrite in rewrites_of(model):
        yield Claim(exercise.id, f"rewritten: {rewrite.name}", partial(grader.passes, rewrite.tree), REWRITE)


def _upstream(grader: Grader) -> Counter[str]:
    exercise = grader.exercise
    if exercise.suffix != ".py":
        return Counter()
    submission = Submission(exercise, Work.of_tree(grader.course, exercise, exercise.solution_files()))
    dags = submission.play(replace(world_of(exercise), duration=timedelta(0))).outcome.dags.values()
    counts: Counter[str] = Counter()
    for dag in dags:
        counts |= Counter(following for task in dag.tasks.values() for following in task.downstream)
    return counts


def _unknown(harmless: set[str], mutants: list[Variant]) -> str | None:
    if not mutants:
        return "No mutant could be made of the model solution, so nothing is proved."
    unknown = sorted(harmless - {mutant.name for mutant in mutants})
    return "\n  ".join([f"{SAMPLES_FILE} lists mutants that the model solution lacks:", *unknown]) if unknown else None


def _judge(grader: Grader, mutant: Variant, is_harmless: bool) -> str | None:
    lost = grader.result(mutant.tree, stops_early=True).first_open
    if lost and lost.status == "error":
        return f"With this change to {mutant.place}, {told(lost)}"
    if lost and is_harmless:
        return f"It is listed as harmless, but {told(lost)}"
    if not (lost or is_harmless):
        return f"With this change to {mutant.place}, it keeps full marks. Mend the checks, or list it as harmless."
    return None
