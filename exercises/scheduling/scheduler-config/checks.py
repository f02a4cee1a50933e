import json

import pytest

from daglings.checks.authoring import Blocked, Config, Scenario, Script, Timeline, Trigger, peak, seen, shown

PARALLELISM, TASKS = "core.parallelism", "core.max_active_tasks_per_dag"
PROCESSES = "dag_processor.parsing_processes"
REPARSE, REFRESH = "dag_processor.min_file_process_interval", "dag_processor.refresh_interval"
LOOPS, RUNS, TIMEOUT = "scheduler.num_runs", "core.max_active_runs_per_dag", "core.default_task_execution_timeout"
CATCHUP, EXAMPLES = "scheduler.catchup_by_default", "core.load_examples"
BUNDLES, BUNDLE_CHECK = "dag_processor.dag_bundle_config_list", "dag_processor.bundle_refresh_check_interval"
SCHEDULING, TEST_MODE = "scheduler.use_job_schedule", "core.unit_test_mode"
WANTED = {
    PARALLELISM: (12, "the most tasks at once"),
    TASKS: (5, "the most tasks at once in one run"),
    PROCESSES: (4, "the files parsed at once"),
    REPARSE: (120, "the seconds before a known file is parsed again"),
    REFRESH: (60, "the seconds between searches for new files"),
    RUNS: (3, "the most runs of a DAG at once"),
    TIMEOUT: (7200, "the seconds that a task may take"),
    CATCHUP: (True, "whether missed runs are made up for"),
    EXAMPLES: (False, "whether the example DAGs are loaded"),
    SCHEDULING: (True, "whether the scheduler creates runs from schedules"),
    TEST_MODE: (False, "whether the settings for Airflow's own tests replace yours"),
}
MEANT_AS = {
    "dag_concurrency": TASKS,
    "max_threads": PROCESSES,
    "dag_dir_list_interval": REFRESH,
    "run_duration": TIMEOUT,
    "dagrun_timeout": TIMEOUT,
}
WIDE_DAG = """
from airflow.sdk import DAG, BaseOperator
with DAG("wide", max_active_tasks={}):
    for number in range(6):
        BaseOperator(task_id=f"task_{{number}}")
"""


@pytest.fixture(scope="module")
def config(submission):
    return Config(submission, [*WANTED, LOOPS, BUNDLES, BUNDLE_CHECK])


@pytest.fixture(scope="module")
def busy(submission, config):
    """Three runs of six tasks, on the real scheduler with the limits that Airflow read."""
    scenario = Scenario(
        files={"dags/wide.py": WIDE_DAG.format(min(max(config[TASKS], 1), 32))},
        parallelism=min(max(config[PARALLELISM], 1), 32),
        scripts={"*": Script(60)},
        actions=[Trigger("wide")] * 3,
    )
    return submission.play(scenario, folder="config", show=Timeline())


def strays(config, option):
    """Ignored lines that were meant to set it, to judge by their name or by their number."""
    wanted, _ = WANTED[option]
    return [
        name
        for name, nearest in config.reading.ignored.items()
        if option == MEANT_AS.get(name.partition(".")[2], nearest)
        or (not isinstance(wanted, bool) and config.reading.written[name] == str(wanted))
    ]


def cause(config, option):
    (wanted, _), found, reading = WANTED[option], config[option], config.reading
    if option in reading.written or option in reading.renamed.values():
        other = next((each for each in WANTED if (WANTED[each][0], reading.values.get(each)) == (found, wanted)), "")
        is_other_unit = option in (REPARSE, REFRESH, TIMEOUT) and found in (wanted / 60, wanted / 3600, wanted * 1000)
        return seen(
            (other and not isinstance(wanted, bool), f"It has swapped values with {shown(other)}."),
            (is_other_unit, "That option counts in seconds."),
            otherwise=" Your file sets it so.",
        )
    if ignored := strays(config, option):
        return f" It ignores your {shown(ignored[0])}. Use today's section and name, exactly."
    return " That is its default: your file does not set it."


def assert_in_effect(config, *options, effect=""):
    for option in options:
        (wanted, meaning), found = WANTED[option], config[option]
        assert found == wanted, (
            f"Expected {wanted} for {shown(option)}, {meaning}, but Airflow uses "
            f"{'no limit' if found is None else found}.{cause(config, option)}{effect}"
        )


@pytest.mark.step(1, points=1)
def test_limits_all_tasks(config, busy):
    most = peak(busy.finished().attempts)
    assert_in_effect(config, PARALLELISM, effect=f" Three runs of 6 tasks had {most} running at once." * (most > 12))


@pytest.mark.step(1)
def test_limits_the_tasks_of_a_run(config):
    assert_in_effect(config, TASKS)


@pytest.mark.step(2)
def test_tunes_the_dag_processor(config):
    assert_in_effect(config, PROCESSES, REPARSE, REFRESH)


@pytest.mark.step(2)
def test_nothing_outranks_the_search_for_new_files(config):
    try:
        bundles = {bundle["name"]: {**bundle["kwargs"]} for bundle in json.loads(config[BUNDLES])}
    except (ValueError, TypeError, KeyError, RecursionError):
        bundles = {}
    assert bundles, (
        f"Airflow finds no DAG files with your {shown(BUNDLES)}: it needs a JSON list of bundles, each with a `name`, "
        "a `classpath` and `kwargs`. Without that line, it reads the DAG folder."
    )
    wanted, _ = WANTED[REFRESH]
    for name, arguments in bundles.items():
        assert arguments.get("refresh_interval", wanted) == wanted, (
            f"Expected a search for new files every {wanted} seconds, but in {shown(BUNDLES)} the bundle `{name}` has "
            f"its own `refresh_interval` of {arguments['refresh_interval']!r}, which outranks {shown(REFRESH)}."
        )
    assert config[BUNDLE_CHECK] <= wanted, (
        f"Expected a search for new files every {wanted} seconds, but with your {shown(BUNDLE_CHECK)}, Airflow asks "
        f"only every {config[BUNDLE_CHECK]} seconds whether one is due."
    )


@pytest.mark.step(3, points=1)
def test_the_scheduler_keeps_running(config):
    assert config[LOOPS] <= 0, (
        f"With {shown(LOOPS)} = {config[LOOPS]}, the scheduler exits after that many rounds of its loop, and nothing "
        "runs any more. That option does not count DAG runs. Remove it."
    )


@pytest.mark.step(3)
def test_limits_runs_and_task_time(config):
    assert_in_effect(config, RUNS, TIMEOUT)


@pytest.mark.step(4)
def test_what_worked_still_works(config):
    assert_in_effect(config, CATCHUP, EXAMPLES, SCHEDULING, TEST_MODE)


@pytest.mark.step(4)
def test_every_line_is_read_under_its_name(config):
    config.require_readable(config.reading.unreadable)
    unmet = [option for option, (wanted, _) in WANTED.items() if config[option] != wanted]
    reported = {name for option in unmet for name in strays(config, option)}
    ignored = [
        shown(name) + (f" (the nearest real option is {shown(nearest)})" if nearest else "")
        for name, nearest in config.reading.ignored.items()
        if name not in reported
    ]
    assert not ignored, f"Airflow never reads {', '.join(ignored[:8])}. Remove each line that does nothing."
    for old, new in config.reading.renamed.items():
        advice = "Remove it." if new in config.reading.written else "It still works, with a warning. Use the new name."
        raise AssertionError(f"{shown(old)} is the old name of {shown(new)}. {advice}")
    if reported:
        raise Blocked("This cannot be judged until the lines that the earlier steps name are mended.")
