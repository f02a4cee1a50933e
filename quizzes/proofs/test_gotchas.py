import pytest
from lab.dag_files import deploy, parse, write
from lab.installation import airflow, column, configured, must, replace_database
from lab.scheduling import at, finish, logical_dates, run_states, schedule, states
from lab.worker import WorkingExecutor, returned, work

REPORT = 'with DAG("report"): step("load")'


def scheduled(cron, start_day=1, catchup=False, task_id="load"):
    start = f"datetime(2025, 1, {start_day})"
    return f'with DAG("report", schedule="{cron}", start_date={start}, catchup={catchup}): step("{task_id}")'


def complete_due_runs():
    schedule()
    finish("load")
    schedule(loops=1)


@pytest.mark.proves("gotchas", "no-scheduler")
def test_no_scheduler(settle):
    deploy(REPORT)
    accepted = airflow("dags trigger report").ok
    must("dag-processor --num-runs 1")
    settle(
        {
            "refused": not accepted,
            "stays queued": run_states() == ["queued"],
            "fails": run_states() == ["failed"],
            "goes ahead": any(states("load")),
        }
    )


@pytest.mark.proves("gotchas", "no-dag-processor")
def test_no_dag_processor(settle):
    write(REPORT)

    def brings_it_in(action, *arguments):
        replace_database()
        action(*arguments)
        return column("SELECT dag_id FROM dag") == ["report"]

    settle(
        {
            "scheduler": brings_it_in(schedule),
            "webserver": brings_it_in(airflow, "webserver"),
            "unpause": brings_it_in(airflow, "dags unpause report"),
            "dag-processor": brings_it_in(must, "dag-processor --num-runs 1"),
        }
    )


@pytest.mark.proves("gotchas", "first-trigger")
def test_first_trigger(settle):
    def gets_going(command):
        replace_database()
        deploy(REPORT, unpause=False, trigger=True)
        must(command)
        return bool(schedule(loops=2))

    commands = [
        "dags unpause report",
        "dags trigger report",
        "dags reserialize",
        "pools set default_pool 256 Default",
    ]
    settle({command: gets_going(command) for command in commands})


@pytest.mark.proves("gotchas", "broken-edit")
def test_broken_edit(settle):
    with at("2025-01-04 12:00"):
        deploy(scheduled("@daily"))
        complete_due_runs()
        stored = column("SELECT data FROM serialized_dag")
        write(scheduled("@daily") + ' >> step("mail"')
        must("dag-processor --num-runs 1")
    with at("2025-01-05 12:00"):
        schedule()
    settle(
        {
            "deleted": "2025-01-04 00:00" not in logical_dates(),
            "old tasks": column("SELECT data FROM serialized_dag") == stored,
            "keeps creating": "2025-01-05 00:00" in logical_dates(),
            "import error": bool(column("SELECT id FROM import_error")),
        }
    )


@pytest.mark.proves("gotchas", "renamed-task")
def test_renamed_task(settle):
    with at("2025-01-04 12:00"):
        deploy(scheduled("@daily"))
        complete_due_runs()
        deploy(scheduled("@daily", task_id="publish"))
        started = schedule()
    assert column("SELECT version_number FROM dag_version ORDER BY 1") == [1, 2]
    settle(
        {
            "relabelled": states("publish") == ["success"],
            "deleted": not states("load") and not states("publish"),
            "They keep": states("load") == ["success"] and not states("publish"),
            "reopened": "publish" in started,
        }
    )


@pytest.mark.proves("gotchas", "earlier-start")
def test_earlier_start(settle):
    with at("2025-01-05 12:00"):
        deploy(scheduled("@daily", start_day=4, catchup=True))
        complete_due_runs()
        errors = parse(scheduled("@daily", start_day=1, catchup=True))
        schedule(loops=5)
    assert len(logical_dates("logical_date >= '2025-01-04'")) == 2
    filled = len(logical_dates("logical_date < '2025-01-04'"))
    settle(
        {
            "Nothing": not filled and not errors,
            "three": filled == 3,
            "only": filled == 1,
            "rejects": bool(errors),
        }
    )


@pytest.mark.proves("gotchas", "moved-schedule")
def test_moved_schedule(settle):
    with at("2025-01-04 06:01"):
        deploy(scheduled("0 6 * * *"))
        complete_due_runs()
    for moment in ("2025-01-04 10:00", "2025-01-04 18:01", "2025-01-05 06:01", "2025-01-05 18:01"):
        with at(moment):
            deploy(scheduled("0 18 * * *"))
            schedule(loops=2)
    following = column("SELECT substr(logical_date, 1, 16) FROM dag_run ORDER BY id")[1]
    settle(
        {
            "At once": following == "2025-01-03 18:00",
            "Tomorrow at 06:00": following == "2025-01-05 06:00",
            "Tomorrow at 18:00": following == "2025-01-05 18:00",
            "Today": following == "2025-01-04 18:00",
        }
    )


@pytest.mark.proves("gotchas", "template-in-params")
def test_template_in_params(settle):
    source = """
        with DAG("report"):
            BashOperator(
                task_id="show",
                bash_command="echo '{{ ds }} and {{ params.day }}'",
                params={"day": "{{ ds }}"},
            )
        """
    with at("2025-01-04 12:00"):
        deploy(source)
        must("dags trigger report --logical-date 2025-01-04")
        work()
    lines = ["2025-01-04 and 2025-01-04", "2025-01-04 and {{ ds }}", "{{ ds }} and {{ params.day }}"]
    settle({**{line: returned("show") == [line] for line in lines}, "fails": states("show") == ["failed"]})


@pytest.mark.proves("gotchas", "everything-waits")
def test_everything_waits(settle, tmp_path):
    # Where the sensor would sleep in its slot, it leaves a mark and ends, and the executor keeps the slot.
    asleep = tmp_path / "asleep"
    source = f"""
        from types import SimpleNamespace
        from airflow.sdk import BaseSensorOperator
        from airflow.sdk.bases import sensor
        from airflow.sdk.exceptions import AirflowSkipException

        def sleep(seconds):
            open({str(asleep)!r}, "w").close()
            raise AirflowSkipException

        class Never(BaseSensorOperator):
            def poke(self, context):
                sensor.time = SimpleNamespace(sleep=sleep, monotonic=sensor.time.monotonic)
                return False

        with DAG("waiting"):
            [Never(task_id=f"sensor{{n}}", ARGUMENTS) for n in range(2)]
        with DAG("awaited"):
            step("load")
        """

    class SensorExecutor(WorkingExecutor):
        def take(self, workload):
            if workload.ti.task_id == "load":
                return
            asleep.unlink(missing_ok=True)
            super().take(workload)
            if asleep.exists():
                self.running.add(self.get_workload_key(workload))
                finish(workload.ti.task_id, "running")

        def sync(self):
            if self.received and len(run_states()) == 1:
                must("dags trigger awaited")

    def cures(arguments):
        replace_database()
        must("pools set sensors 1 Sensors")
        deploy(source.replace("ARGUMENTS", arguments))
        must("dags trigger waiting")
        with configured(core={"parallelism": 2}):
            return "load" in schedule(loops=3, executor=SensorExecutor())

    settle(
        {
            "priority_weight": cures("priority_weight=-10"),
            "reschedule": cures('mode="reschedule"'),
            "poke_interval": cures("poke_interval=3600"),
            "pool": cures('pool="sensors"'),
            "retries": cures("retries=5, retry_delay=timedelta(hours=1)"),
        }
    )


@pytest.mark.proves("gotchas", "other-dag")
def test_other_dag(settle):
    arguments = [
        "execution_delta=timedelta(hours=-1)",
        "check_existence=True",
        "execution_delta=timedelta(hours=1)",
        'allowed_states=["success", "failed"]',
    ]
    sensors = [
        f'ExternalTaskSensor(task_id="wait{n}", external_dag_id="orders", mode="reschedule", {argument})'
        for n, argument in enumerate(arguments)
    ]
    source = f"""
        from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
        with DAG("orders", schedule="0 6 * * *", start_date=datetime(2025, 1, 4)):
            step("load")
        with DAG("report", schedule="0 7 * * *", start_date=datetime(2025, 1, 4)):
            {"; ".join(sensors)}
        """
    with at("2025-01-04 06:01"):
        deploy(source)
        complete_due_runs()
    with at("2025-01-04 07:01"):
        work()
    assert not column("SELECT task_id FROM task_instance WHERE state = 'failed'")
    settle({argument: states(f"wait{n}") == ["success"] for n, argument in enumerate(arguments)})
