import pytest

from daglings.checks.authoring import Scenario, Script, Timeline, Trigger, Write, listed, own_output, with_value

DAG, LIBRARY = "aerial_survey", "survey_geokit"
QUEUES = ["default", "geo", "gpu", "big_memory"]
MEMORY_GB = {"coast": 17, "highlands": 4, "islands": 16, "valley": 120}
ANSWER = "Aligned 4,117 photos"


@pytest.fixture(scope="module")
def survey(submission):
    """The library appears after the file is parsed, and before the one real task runs."""
    library = Write({f"plugins/{LIBRARY}.py": f"def align(flight):\n    return {ANSWER!r}\n"})
    scenario = Scenario(
        scheduled=False,
        actions=[library, Trigger(DAG)],
        scripts={"*.stitch_*": Script(), "*.find_roofs": Script(), "*.publish_maps": Script()},
    )
    return submission.play(scenario, text=with_value(submission.text, "MEMORY_GB", MEMORY_GB), show=Timeline())


def loaded(survey):
    parse = next(iter(survey.outcome.parses.values()), None)
    error = parse and parse.error
    line = f" (line {error.frames[-1].line})" if error and error.frames else ""
    assert not (error and f"No module named '{LIBRARY}'" in error.text), (
        f"The DAG processor cannot load your file: it imports `{LIBRARY}` while the file is read{line}, and only the "
        "`geo` workers have that library. Import it where it is used, inside the task."
    )
    return survey


def queue_of(survey, task_id):
    """Where the scheduler sent the task or, if it never got that far, where it would have."""
    planned = loaded(survey).task(DAG, task_id).queue
    queue = next((attempt.queue for attempt in survey.attempts(task_id)), planned)
    assert queue in QUEUES, (
        f"`{task_id}` goes to the queue `{queue}`, where no worker would ever take it. The queues are {listed(QUEUES)}."
    )
    return queue


@pytest.mark.step(1)
def test_only_the_task_needs_the_library(survey):
    loaded(survey).task(DAG, "align_photos")
    output = own_output(survey.succeeded("align_photos")[0])
    assert any(ANSWER in line for line in output), (
        f'On a worker with `{LIBRARY}`, expected `align_photos` to print its answer, "{ANSWER}", but it printed '
        f"{listed(output) if output else 'nothing'}. Keep the call of `{LIBRARY}.align`, and print what it returns."
    )


@pytest.mark.step(2)
def test_special_tasks_get_special_workers(survey):
    for task_id, need, expected in [("align_photos", f"`{LIBRARY}`", "geo"), ("find_roofs", "a GPU", "gpu")]:
        queue = queue_of(survey, task_id)
        pool = survey.task(DAG, task_id).pool
        advice = "A pool does not choose a worker: use `queue`." if pool in QUEUES else "Set its `queue`."
        assert queue == expected, (
            f"`{task_id}` needs {need}, but goes to the `{queue}` workers. Expected the queue `{expected}`. {advice}"
        )
    queue = queue_of(survey, "publish_maps")
    assert queue == "default", (
        f"`publish_maps` needs nothing special, but takes up a `{queue}` worker. Expected the queue `default`. "
        "Set a queue on each task that needs one, and not in `default_args`."
    )


@pytest.mark.step(3)
def test_large_regions_get_memory(survey):
    tasks = loaded(survey).dag(DAG).tasks
    for region, size in MEMORY_GB.items():
        assert f"stitch_{region}" in tasks, (
            f"With {listed(MEMORY_GB)} in `MEMORY_GB`, expected a task `stitch_{region}`, but the tasks are "
            f"{listed(tasks)}. Keep that dictionary, and make one task for each of its regions."
        )
        queue, expected = queue_of(survey, f"stitch_{region}"), "big_memory" if size > 16 else "default"
        advice = "Exactly 16 GB still fits a default worker." if size == 16 else "Choose the queue from the size."
        assert queue == expected, (
            f"With `{region}` at {size} GB in `MEMORY_GB`, expected `stitch_{region}` in the queue `{expected}`, but "
            f"it goes to `{queue}`. {advice}"
        )
