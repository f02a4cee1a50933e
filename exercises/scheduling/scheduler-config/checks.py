import pytest

from daglings.checks.authoring import Blocked, Config, Scenario, Script, Timeline, Trigger, peak, shown

PARALLELISM, TASKS = "core.parallelism", "core.max_active_tasks_per_dag"
PROCESSES = "dag_processor.parsing_processes"
REPARSE, REFRESH = "dag_processor.min_file_process_interval", "dag_processor.refresh_interval"
LOOPS, RUNS, TIMEOUT = "scheduler.num_runs", "core.max_active_runs_per_dag", "core.default_task_execution_timeout"
CATCHUP, EXAMPLES = "scheduler.catchup_by_default", "core.load_examples"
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
}
MEANT_AS = {
    "dag_concurrency": TASKS,
    "max_threads": PROCESSES,
    "dag_dir_list_interval": REFRESH,
    "run_duration": TIMEOUT,
}
WIDE_DAG = """
from airflow.sdk import DAG, BaseOperator
with DAG("wide", max_active_tasks={}):
    for number in range(6):
        BaseOperator(task_id=f"task_{{number}}")
"""


@pytest.fixture(scope="module")
def config(submission):
    return Config(submission, [*WANTED, LOOPS])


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
    """Ignored lines that were meant to set it."""
    ignored = config.reading.ignored
    return [name for name in ignored if option == MEANT_AS.get(name.partition(".")[2], ignored[name])]


def assert_in_effect(config, *options, effect=""):
    for option in options:
        (wanted, meaning), found = WANTED[option], config[option]
        if option in config.reading.written or option in config.reading.renamed.values():
            advice = "Change the value."
        elif ignored := strays(config, option):
            advice = f"It ignores your {shown(ignored[0])}. Use today's section and name, exactly."
        else:
            advice = "Set it in that section."
        assert found == wanted, (
            f"Expected {wanted} for {shown(option)}, {meaning}, but Airflow uses "
            f"{'no limit' if found is None else found}. {effect}{advice}"
        )


@pytest.mark.step(1, points=1)
def test_limits_all_tasks(config, busy):
    most = peak(busy.finished().attempts)
    assert_in_effect(config, PARALLELISM, effect=f"Three runs of 6 tasks had {most} running at once. " * (most > 12))


@pytest.mark.step(1)
def test_limits_the_tasks_of_a_run(config):
    assert_in_effect(config, TASKS)


@pytest.mark.step(2)
def test_tunes_the_dag_processor(config):
    assert_in_effect(config, PROCESSES, REPARSE, REFRESH)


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
    assert_in_effect(config, CATCHUP, EXAMPLES)


@pytest.mark.step(4)
def test_every_line_is_read_under_its_name(config):
    config.require_readable(config.reading.unreadable)
    unmet = [option for option, (wanted, _) in WANTED.items() if config[option] != wanted]
    reported = {name for option in unmet for name in strays(config, option)}
    ignored = [shown(name) for name in config.reading.ignored if name not in reported]
    assert not ignored, f"Airflow never reads {', '.join(ignored[:8])}. Remove each line that does nothing."
    for old, new in config.reading.renamed.items():
        advice = "Remove it." if new in config.reading.written else "It still works, with a warning. Use the new name."
        raise AssertionError(f"{shown(old)} is the old name of {shown(new)}. {advice}")
    if reported:
        raise Blocked("This cannot be judged until the lines that the earlier steps name are mended.")
