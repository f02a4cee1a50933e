import pytest
from lab.dag_files import deploy
from lab.installation import airflow, column, must
from lab.scheduling import at, logical_dates, schedule
from lab.worker import returned, work

NEW_YEAR = "start_date=datetime(2025, 1, 1)"


def january(*days, time="00:00"):
    return [f"2025-01-{day:02} {time}" for day in days]


def runs_by(moment, dag_arguments):
    with at(moment):
        deploy(f'import pendulum\nwith DAG("sales", {dag_arguments}): step("a")')
        schedule(loops=6)
    return logical_dates()


def deploy_templates(dag_arguments, *templates):
    """A DAG whose tasks t0, t1... each return one rendered template."""
    source = f"""
        from airflow.sdk import CronDataIntervalTimetable
        with DAG("sales", {dag_arguments}):
            for n, template in enumerate({templates}):
                task(lambda text: text, task_id=f"t{{n}}")("{{{{ " + template + " }}}}")
        """
    deploy(source)


@pytest.mark.proves("dates", "reading-cron")
def test_reading_cron(settle):
    runs = runs_by("2025-01-15", f'schedule="15 6 * * 1", {NEW_YEAR}, catchup=True')
    settle(
        {
            "15:06": runs == january(6, 13, time="15:06"),
            "first of each month": runs == january(1, time="06:15"),
            "Sunday": runs == january(5, 12, time="06:15"),
            "06:15 every Monday": runs == january(6, 13, time="06:15"),
        }
    )


@pytest.mark.proves("dates", "weekly-preset")
def test_weekly_preset(settle):
    runs = runs_by("2025-01-14", 'schedule="@weekly", start_date=datetime(2025, 1, 1, 9), catchup=True')
    settle(
        {
            "Sundays": runs == january(5, 12),
            "Mondays": runs == january(6, 13),
            "Wednesdays at 09:00": runs == january(1, 8, time="09:00"),
            "Wednesdays at 00:00": runs == january(8),
        }
    )


@pytest.mark.proves("dates", "late-with-catchup")
def test_late_with_catchup(settle):
    runs = runs_by("2025-01-04 12:00", f'schedule="@daily", {NEW_YEAR}, catchup=True')
    settle(
        {
            "1, 2 and 3 January": runs == january(1, 2, 3),
            "2, 3 and 4 January": runs == january(2, 3, 4),
            "1, 2, 3 and 4 January": runs == january(1, 2, 3, 4),
            "Only": runs == january(4),
        }
    )


@pytest.mark.proves("dates", "late-by-default")
def test_late_by_default(settle):
    runs = runs_by("2025-01-04 12:00", f'schedule="@daily", {NEW_YEAR}')
    settle(
        {
            "four runs": runs == january(1, 2, 3, 4),
            "for 4 January": runs == january(4),
            "for 3 January": runs == january(3),
            "nothing": not runs,
        }
    )


@pytest.mark.proves("dates", "query-window")
def test_query_window(settle):
    with at("2025-01-04 00:01"):
        deploy_templates(f'schedule="@daily", {NEW_YEAR}', "data_interval_start ~ '/' ~ data_interval_end")
        work()
    start, end = (bound[:16] for bound in returned("t0")[0].split("/"))
    selected = [day for day in range(1, 6) if start <= january(day, time="12:00")[0] < end]
    settle(
        {
            "3 January": selected == [3],
            "4 January": selected == [4],
            "since": selected == [1, 2, 3],
            "None": start == end,
        }
    )


@pytest.mark.proves("dates", "interval-ds")
def test_interval_ds(settle):
    with at("2025-01-04 00:01"):
        deploy_templates(f'schedule=CronDataIntervalTimetable("@daily", timezone="UTC"), {NEW_YEAR}', "ds")
        must("pools set default_pool 0 Full")
        assert not work()
    with at("2025-01-05 00:01"):
        must("pools set default_pool 1 Free")
        work(loops=1)
    settle({ds: returned("t0") == [ds] for ds in ("2025-01-03", "2025-01-04", "2025-01-05", "20250104")})


@pytest.mark.proves("dates", "template-names")
def test_template_names(settle):
    templates = ["execution_date", "ds_nodash", "yesterday_ds", "ds_no_dash", "macros.ds_add(ds, -1)"]
    with at("2025-01-04 00:01"):
        deploy_templates(f'schedule="@daily", {NEW_YEAR}', *templates)
        work()
    settle({template: bool(returned(f"t{n}")) for n, template in enumerate(templates)})


@pytest.mark.proves("dates", "by-hand")
def test_by_hand(settle):
    templates = ["ds", "dag_run.run_after", "data_interval_start", "ts_nodash"]
    deploy_templates("", *templates)
    must("dags trigger sales")
    work()
    settle({f"{{{{ {template} }}}}": bool(returned(f"t{n}")) for n, template in enumerate(templates)})


@pytest.mark.proves("dates", "past-dates")
def test_past_dates(settle):
    deploy(f'with DAG("sales", schedule="@daily", {NEW_YEAR}): step("a")')

    def creates_runs(command):
        before = column("SELECT id FROM dag_run")
        return airflow(command).ok and not before and logical_dates() == january(1, 2, 3)

    commands = [
        "dags backfill sales --start-date 2025-01-01 --end-date 2025-01-03",
        "backfill sales -s 2025-01-01 -e 2025-01-03",
        "tasks clear sales --start-date 2025-01-01 --end-date 2025-01-03 --yes",
        "backfill create --dag-id sales --from-date 2025-01-01 --to-date 2025-01-03",
    ]
    settle({command: creates_runs(command) for command in commands})


@pytest.mark.proves("dates", "clock-change")
def test_clock_change(settle):
    arguments = 'schedule="0 9 * * *", start_date=pendulum.datetime(2025, 3, 1, tz="Europe/Berlin")'
    runs_by("2025-03-29 12:00", arguments)
    runs = runs_by("2025-03-31 12:00", arguments)
    times = dict(run.split() for run in runs)
    observed = f"{times['2025-03-29']}, then {times['2025-03-31']}"
    options = ["09:00, then 09:00", "08:00, then 08:00", "10:00, then 11:00", "08:00, then 07:00"]
    settle({option: option == observed for option in options})
