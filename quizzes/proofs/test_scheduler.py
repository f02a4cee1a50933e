import pytest
from airflow.configuration import AirflowConfigParser, conf
from airflow.dag_processing.bundles.base import BaseDagBundle
from airflow.dag_processing.manager import DagFileProcessorManager
from lab.dag_files import deploy, parse, write
from lab.installation import column, configured, execute, must, replace_database
from lab.scheduling import HoldingExecutor, at, run_states, schedule, states
from lab.worker import work


@pytest.mark.proves("scheduler", "life-of-a-task")
def test_life_of_a_task(settle):
    deploy('with DAG("d"): step("a")', trigger=True)
    execute("""
        CREATE TABLE seen (state);
        CREATE TRIGGER watch AFTER UPDATE ON task_instance WHEN new.state IS NOT old.state
        BEGIN INSERT INTO seen VALUES (new.state); END;
    """)
    work()
    seen = column("SELECT state FROM seen ORDER BY rowid")
    paths = [
        "queued scheduled running",
        "scheduled running",
        "scheduled queued running",
        "scheduled deferred running",
    ]
    paths = [[*path.split(), "success"] for path in paths]
    settle({"`, `".join(path): seen == path for path in paths})


@pytest.mark.proves("scheduler", "three-wide-dags")
def test_three_wide_dags(settle):
    source = """
        for name in "abc":
            with DAG(name):
                [step(f"t{n}") for n in range(20)]
        """
    deploy(source, trigger=True)
    running = len(schedule(loops=5))
    settle({str(number): running == number for number in (16, 32, 48, 60)})


@pytest.mark.proves("scheduler", "two-runs")
def test_two_runs(settle):
    deploy('with DAG("d", max_active_tasks=3): [step(f"t{n}") for n in range(10)]', trigger=True)
    must("dags trigger d")
    running = len(schedule())
    settle({str(number): running == number for number in (3, 4, 16, 6)})


@pytest.mark.proves("scheduler", "tutorial-limit")
def test_tutorial_limit(settle):
    source = 'with DAG("wide", default_args={"concurrency": 3}): [step(f"t{n}") for n in range(20)]'
    errors = parse(source)
    deploy(source, trigger=True)
    running = len(schedule())
    settle({**{str(number): running == number for number in (16, 3, 20)}, "fails to load": bool(errors)})


@pytest.mark.proves("scheduler", "no-overlap")
def test_no_overlap(settle):
    def prevents_overlap(argument):
        replace_database()
        with at("2025-01-04 00:01") as clock:
            if parse(f'with DAG("d", schedule="@hourly", {argument}): step("a")'):
                return False
            must("dags unpause d")
            schedule()
            clock.shift(3600)
            schedule()
        return run_states().count("running") == 1

    arguments = ["max_active_tasks=1", "catchup=False", "max_active_runs=1", "dag_concurrency=1"]
    settle({argument: prevents_overlap(argument) for argument in arguments})


@pytest.mark.proves("scheduler", "give-up")
def test_give_up(settle):
    source = """
        hour = timedelta(hours=1)
        for name, arguments in {
            "run_duration": {},
            "dagrun_timeout": {"dagrun_timeout": hour},
            "execution_timeout": {"default_args": {"execution_timeout": hour}},
            "end_date": {"end_date": datetime(2025, 1, 4, 1)},
        }.items():
            with DAG(name, **arguments):
                step("a")
        """
    must("pools set default_pool 0 Full")
    with at("2025-01-04") as clock, configured(scheduler={"run_duration": 3600}):
        deploy(source, trigger=True)
        schedule()
        clock.shift(3700)
        schedule()
    failed = column("SELECT dag_id FROM dag_run WHERE state = 'failed'")
    settle({name: name in failed for name in column("SELECT dag_id FROM dag")})


@pytest.mark.proves("scheduler", "num-runs")
def test_num_runs(settle):
    class CountingExecutor(HoldingExecutor):
        def __init__(self):
            super().__init__()
            self.sent_by_loop = []

        def sync(self):
            self.sent_by_loop.append(len(self.received))

    deploy('with DAG("d"): step("a")')
    for _ in range(7):
        must("dags trigger d")
    queued = run_states().count("queued")
    executor = CountingExecutor()
    # `loops` is the scheduler's num_runs argument, whose default is this option.
    schedule(loops=5, executor=executor)
    settle(
        {
            "queued runs": queued <= 5,
            "running runs": run_states().count("running") <= 5,
            "5 tasks": executor.sent_by_loop[0] <= 5,
            "5 loops": len(executor.sent_by_loop) == 5,
        }
    )


@pytest.mark.proves("scheduler", "inherited-config")
def test_inherited_config(settle):
    def changes(written, read):
        section, option = written.split()
        config = AirflowConfigParser()
        before = config.get(*read.split())
        config.read_string(f"[{section}]\n{option} = 7")
        config.invalidate_cache()
        return config.get(*read.split()) != before

    settle(
        {
            "parallelism": changes("core parallelism", "core parallelism"),
            "max_threads": changes("scheduler max_threads", "dag_processor parsing_processes"),
            "parsing_processes": changes("dag_processor parsing_processes", "dag_processor parsing_processes"),
            "min_file": changes("scheduler min_file_process_interval", "dag_processor min_file_process_interval"),
            "dag_concurrency": changes("core dag_concurrency", "core max_active_tasks_per_dag"),
        }
    )


@pytest.mark.proves("scheduler", "slow-to-appear")
def test_slow_to_appear(settle, monkeypatch):
    def finds_sooner(option):
        options = {option: 1, "bundle_refresh_check_interval": 0}
        with at("2025-01-04") as clock, configured(dag_processor=options):
            # Airflow reads this default once, on import.
            interval = conf.getint("dag_processor", "refresh_interval")
            monkeypatch.setitem(BaseDagBundle.__init__.__kwdefaults__, "refresh_interval", interval)
            replace_database()
            processor, known = DagFileProcessorManager(max_runs=1), {}
            processor.prepare_bundles()
            processor._refresh_dag_bundles(known)
            write('with DAG("d"): step("a")', name=option)
            clock.shift(60)
            processor._refresh_dag_bundles(known)
        return any(file.rel_path.stem == option for files in known.values() for file in files)

    names = [
        "refresh_interval",
        "min_file_process_interval",
        "dag_file_processor_timeout",
        "parsing_processes",
    ]
    settle({name: finds_sooner(name) for name in names})


@pytest.mark.proves("scheduler", "restart")
def test_restart(settle):
    deploy('with DAG("d"): step("extract") >> step("load")', trigger=True)
    assert work(loops=1) == ["extract"]
    started = schedule()
    settle(
        {
            "again": "extract" in started,
            "failed": run_states() == ["failed"],
            "starts `load`": started == ["load"] and states("extract") == ["success"],
            "waits": not started,
        }
    )
