import builtins
import re
from datetime import timedelta

import pytest

from daglings.checks.authoring import (
    WORK,
    Scenario,
    Script,
    Timeline,
    Trigger,
    Write,
    default_args_of,
    listed,
    may_hide_errors,
    require_apart,
    require_failure,
    require_order,
    require_work,
    seen,
    swallowing,
    task_output,
    with_value,
)

DAG, LIBRARY = "aerial_survey", "survey_geokit"
ALIGN, ROOFS, PUBLISH = "align_photos", "find_roofs", "publish_maps"
QUEUES = ["default", "geo", "gpu", "big_memory"]
STARTER_REGIONS = {"coast": "default", "highlands": "big_memory"}
NO_LIBRARY = f"No module named '{LIBRARY}'"
GEOKIT = f"""
import os

def align(flight):
    if os.path.exists("{WORK}/blurred"):
        raise RuntimeError("The photos are too blurred to align.")
    return ANSWER
"""


@pytest.fixture(scope="module")
def answer(submission):
    return f"Aligned {submission.draw('photos').randint(1000, 9999):,} photos"


@pytest.fixture(scope="module")
def memory_gb(submission):
    """Small regions follow large ones, the starter's two swap sides, and one name starts with another."""
    draw = submission.draw("regions")
    small, (first, second, third, fourth, fifth) = draw.randint(2, 9), draw.words(5)
    return {
        "coast": 256,
        "highlands": small,
        first: draw.randint(17, 89),
        f"coast_{second}": 16,
        third: draw.randint(1601, 1604) / 100,
        fourth: small,
        fifth: draw.randint(10, 15) + 0.5,
    }


@pytest.fixture(scope="module")
def workers(submission, answer, memory_gb):
    library = Write({f"plugins/{LIBRARY}.py": GEOKIT.replace("ANSWER", repr(answer))})
    later = timedelta(minutes=30)
    geo = Scenario(
        scheduled=False,
        actions=[library, Trigger(DAG), Write({"work/blurred": ""}, after=later), Trigger(DAG, after=later)],
        scripts={"*.stitch_*": Script(), f"*.{ROOFS}": Script(), f"*.{PUBLISH}": Script()},
    )
    plain = Scenario(scheduled=False, actions=[Trigger(DAG)], scripts={f"*.{ALIGN}": Script()})
    return (
        submission.play(plain, show=Timeline()),
        submission.play(geo, text=with_value(submission.text, "MEMORY_GB", memory_gb)),
    )


@pytest.fixture(scope="module")
def plain(workers):
    """The file as it is. Every task but `align_photos` runs for real, where there is no library."""
    parse = next((each for each in workers[0].outcome.parses.values() if each.error), None)
    error = parse and parse.error
    assert not (error and NO_LIBRARY in error.text), (
        f"The DAG processor cannot load your file: it imports `{LIBRARY}` while the file is read{line_of(error)}, and "
        "only the `geo` workers have that library."
    ) + seen(
        (
            error.frames and error.frames[-1].function != "<module>",
            "That line is in a function, but one that is called while the DAG is built. Import it inside the task.",
        ),
        otherwise=" Import it where it is used, inside the task.",
    )
    workers[0].dag(DAG)
    return workers[0]


@pytest.fixture(scope="module")
def geo(workers, plain):
    """With other regions. The library appears after the file is parsed, and raises an error in the second run."""
    return workers[1]


def line_of(error):
    return f" ({error.frames[-1].file}, line {error.frames[-1].line})" if error.frames else ""


def queue_of(trial, task_id):
    """Where the scheduler sent the task or, if it never got that far, where it would have."""
    planned = trial.task(DAG, task_id).queue
    queue = next((attempt.queue for attempt in trial.attempts(task_id)), planned)
    assert queue in QUEUES, (
        f"`{task_id}` goes to the queue `{queue}`, where no worker would ever take it. The queues are {listed(QUEUES)}."
    )
    return queue


def require_no_pool(trial, task_id):
    pool = trial.task(DAG, task_id).pool
    assert pool == "default_pool", (
        f"`{task_id}` never starts: it waits for the pool `{pool}`, which does not exist. Its queue is enough."
    )


def misrouting(trial, task_id):
    """Causes for `seen`."""
    task = trial.task(DAG, task_id)
    shared = default_args_of(trial.dag(DAG))
    elsewhere = [
        name for name in ("executor_config", "op_kwargs", "params") if "queue" in str(task.serialized.get(name))
    ]
    return (
        (task.pool in QUEUES, "A pool does not choose a worker: use `queue`."),
        (task.queue != "default" and shared.get("queue") == task.queue, "It gets that queue from `default_args`."),
        (
            task.queue == "default" and elsewhere,
            f"A queue in its {listed(elsewhere)} routes nothing. Only the task's own argument `queue` does.",
        ),
    )


@pytest.mark.step(1)
def test_only_one_task_needs_the_library(plain):
    plain.task(DAG, ALIGN)
    for attempt in plain.finished().attempts:
        assert not (attempt.error and NO_LIBRARY in attempt.error.text), (
            f"`{attempt.task_id}` imports `{LIBRARY}`{line_of(attempt.error)}, and fails on a worker that does "
            f"not have it. Import it in `{ALIGN}` alone."
        )
        if attempt.state != "success":
            plain.succeeded(attempt.task_id)


@pytest.mark.step(1)
def test_aligns_with_the_library(geo, answer):
    geo.task(DAG, ALIGN)
    first_run = [run.run_id for run in geo.finished().runs][:1]
    attempts = [each for each in geo.attempts(ALIGN) if each.run_id in first_run]
    if not attempts or attempts[-1].state != "success":
        raise geo.explain.task_failure(ALIGN, geo.outcome)
    results = [task.xcoms.get("return_value") for task in geo.outcome.runs[0].tasks if task.task_id == ALIGN]
    assert answer in "\n".join(task_output(attempts[-1])), (
        f'On a worker with `{LIBRARY}`, expected `{ALIGN}` to print the library\'s answer, "{answer}", but that is not '
        "in its log."
    ) + seen((answer in results, "It returns the answer. Print it."), otherwise=geo.evidence(attempts[-1]))
    require_failure(geo, ALIGN, f"When `{LIBRARY}.align` raised an error")


@pytest.mark.step(1)
def test_hides_no_kind_of_error(submission, plain, remark):
    def aligning(*actions):
        scripts = {f"*.{ALIGN}": Script(states=("own",)), "*": Script()}
        return submission.play(Scenario(scheduled=False, actions=[*actions, Trigger(DAG)], scripts=scripts))

    if not may_hide_errors(plain):
        return
    for kind in sorted({*re.findall(r"\w+Error", submission.text)} & {*dir(builtins)}):
        library = f"def align(flight):\n    raise {kind}('The photos could not be aligned.')\n"
        trial = aligning(Write({f"plugins/{LIBRARY}.py": library}))
        require_failure(trial, ALIGN, f"When `{LIBRARY}.align` raised `{kind}`")
    if any(attempt.state in ("success", "skipped") for attempt in aligning().attempts(ALIGN)):
        remark(f"On a worker without `{LIBRARY}`, `{ALIGN}` does not fail, so nobody hears that nothing was aligned.")


@pytest.mark.step(2)
def test_special_tasks_get_special_workers(plain):
    for task_id, need, expected in [
        (ALIGN, f"`{LIBRARY}`", "geo"),
        (ROOFS, "a GPU", "gpu"),
        (PUBLISH, "nothing special", "default"),
    ]:
        queue = queue_of(plain, task_id)
        assert queue == expected, (
            f"`{task_id}` needs {need}, but goes to the `{queue}` workers. Expected the queue `{expected}`."
        ) + seen(*misrouting(plain, task_id), otherwise=plain.evidence(task_id))
    for task_id, task in plain.dag(DAG).tasks.items():
        if not task_id.startswith("stitch_") and task.operator != "EmptyOperator":
            queue_of(plain, task_id)
            require_no_pool(plain, task_id)
    require_work(plain, DAG, ROOFS, PUBLISH)
    require_order(plain, DAG, ROOFS, PUBLISH)


@pytest.mark.step(3)
def test_large_regions_get_memory(plain, geo, memory_gb):
    tasks = geo.dag(DAG).tasks
    for region, size in memory_gb.items():
        assert f"stitch_{region}" in tasks, (
            f"With `{region}` at {size} GB in `MEMORY_GB`, expected a task `stitch_{region}`, but the tasks are "
            f"{listed(tasks, 10)}. The grader replaces that dictionary at the top level of the file, and expects a "
            "task for each region in it."
        )
    queues = {region: queue_of(geo, f"stitch_{region}") for region in memory_gb}
    expected = {region: "big_memory" if size > 16 else "default" for region, size in memory_gb.items()}
    wrong = [region for region in memory_gb if queues[region] != expected[region]]
    # In the starter, the small region comes before the large one.
    keeps_last = getattr(plain.dag(DAG).tasks.get("stitch_coast"), "queue", None) == "default"
    for region in wrong[:1]:
        size, is_alone = memory_gb[region], len(wrong) == 1
        routes = ", ".join(f"{memory_gb[each]} GB to `{queues[each]}`" for each in memory_gb)
        assert not wrong, (
            f"With `{region}` at {size} GB in `MEMORY_GB`, expected `stitch_{region}` in the queue "
            f"`{expected[region]}`, but it goes to `{queues[region]}`."
        ) + seen(
            *misrouting(geo, f"stitch_{region}"),
            (is_alone and size == 16, "Exactly 16 GB still fits a default worker."),
            (is_alone and 16 < size < 17, "A size need not be a whole number, and anything above 16 is too much."),
            (is_alone and size < 16 and size % 1, "A size need not be a whole number, and anything up to 16 fits."),
            (len(wrong) == len(memory_gb) and len({*queues.values()}) == 2, "The two queues are the wrong way round."),
            (
                [each for each in queues if queues[each] == "big_memory"] == ["highlands"],
                "Only `highlands` goes to `big_memory`, as with the starter's sizes. Choose the queue from the size.",
            ),
            (
                {*queues.values()} == {"big_memory"} and keeps_last,
                "So does every other region, now that a large one comes first. Choose anew for each region.",
            ),
            otherwise=f" In the dictionary's order, your file sends {routes}.",
        )
    stitches = [f"stitch_{region}" for region in memory_gb]
    require_order(geo, DAG, ALIGN, stitches, ROOFS)
    require_apart(geo, DAG, *stitches)


@pytest.mark.step(3)
def test_each_task_stitches_its_own_region(plain):
    mixed_up = rf"{'|'.join(STARTER_REGIONS)}|stitching \W*(?:\d|default|big_memory|none|region|\{{)"
    for region, expected in STARTER_REGIONS.items():
        require_work(plain, DAG, f"stitch_{region}")
        queue = queue_of(plain, f"stitch_{region}")
        assert queue == expected, (
            f"With the starter's size, `stitch_{region}` belongs in `{expected}`. With your own `MEMORY_GB`, it goes "
            f"to `{queue}`."
        )
        for attempt in plain.attempts(f"stitch_{region}"):
            output = "\n".join(task_output(attempt)).lower()
            assert region in output or not re.search(mixed_up, output), (
                f"Expected `stitch_{region}` to stitch `{region}`, but it got something else as its region."
                f"{plain.evidence(attempt)}"
            )
    for task_id in filter(lambda name: name.startswith("stitch_"), plain.dag(DAG).tasks):
        require_no_pool(plain, task_id)
