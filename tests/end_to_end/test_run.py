"""`daglings run` and its pytest fixture, on real Airflow."""

import json
import os
import re
import signal
import subprocess
from datetime import date, timedelta

import pytest

from daglings.errors import DaglingsError
from daglings.workspace.creating import create
from tests.conftest import DAGLINGS, daglings, without, write_files
from tests.end_to_end.test_docs import blocks, follow
from tests.lab_driver import browser_page, find_chromium

HEAD = """from datetime import UTC, datetime, timedelta
from pathlib import Path
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset, Connection, Param, Variable, dag, task
"""
DAY = {"at": "2026-03-01", "span": "1h"}


def dag_file(*lines, dag_id="d", arguments=""):
    return "\n    ".join([f'{HEAD}with DAG("{dag_id}", {arguments}):', *(lines or ["pass"])]) + "\n"


def python_task(name, body, arguments=""):
    return f"@task({arguments})\n    def {name}(**context):\n        {body}\n    {name}()"


def bash(name, command, arguments=""):
    return f"BashOperator(task_id={name!r}, bash_command={command!r}, {arguments})"


def kinds(report):
    return {(finding.task_id or finding.dag_id, finding.kind) for finding in report.findings}


@pytest.fixture
def play(daglings_run, tmp_path):
    return lambda files, path=".", **options: daglings_run(write_files(tmp_path, files) / path, **(DAY | options))


@pytest.fixture
def sales(course, tmp_path):
    dag, tests = blocks(course, "run.md", "python")
    return write_files(tmp_path, {"dags/sales.py": dag, "test_sales.py": tests})


def test_the_manuals_commands(course, sales):
    output = follow("".join(blocks(course, "run.md", "sh")), sales)
    for expected in ("3 runs: 3 success", "│ 12 EUR", "│ 12 NOK", "bash_command = echo Published 2026-03-03", "try 3"):
        assert expected in output
    assert "Next ticks (UTC): 2026-03-04 00:00, 2026-03-05 00:00" in output
    assert "○ fetch  success, a stand-in" in output


def test_the_manuals_tests(sales):
    assert "2 passed" in follow("pytest -p no:cacheprovider", sales)


def test_the_fixture_costs_other_tests_no_imports(tmp_path):
    test = "import sys\ndef test(): print(sorted(name for name in sys.modules if name.startswith('daglings')))"
    output = follow("pytest -s -p no:cacheprovider", write_files(tmp_path, {"test_other.py": test}))
    assert "['daglings', 'daglings.player', 'daglings.player.pytest_plugin']" in output


def test_json_exit_code_and_a_stand_in_for_the_network(sales):
    done = daglings("run", ".", "--at", "2026-03-01", "--for", "90m", "--json", cwd=sales)
    report = json.loads(done.stdout)
    assert (done.returncode, report["schema"], report["runs"][0]["state"]) == (1, "daglings/run/v1", "failed")
    assert report["runs"][0]["tasks"][0].items() >= {"task_id": "fetch", "state": "failed"}.items()
    (finding,) = report["findings"]
    assert (finding["kind"], finding["places"][0]["file"], finding["places"][0]["line"]) == (
        "no-network",
        "dags/sales.py",
        11,
    )
    assert "`--stand-in fetch`" in finding["message"]


def test_the_printed_options_repeat_a_play(sales):
    first = daglings("run", "dags", "--stand-in", "fetch=[1]", cwd=sales).stdout
    options = re.search(r"To repeat it: `(.*)`", first)[1].split()
    assert daglings("run", "dags", "--stand-in", "fetch=[1]", *options, cwd=sales).stdout == first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dags/sale.py", "Did you mean dags/sales.py?"),
        (". --trigger sails", "Did you mean `sales`?"),
        (". --fail fech", "Did you mean `fetch`?"),
        (". --stand-in sales.publsh", "Did you mean `sales.publish`?"),
        (". --limit task_attempt=9", "Did you mean `task_attempts`?"),
        (". --world xcon", "Did you mean xcom?"),
        (". --at tomorrow", "ISO 8601"),
        (". --for 7", "90m"),
        (". --pool p=many", "NAME=SLOTS"),
        (". --conf {}", "--trigger"),
        (". --trigger sales --conf [1]", "JSON object"),
        (". --html dags/sales.py", "ends in .html"),
    ],
)
def test_wrong_usage(sales, arguments, message):
    done = daglings("run", *arguments.split(), cwd=sales)
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True), done.stderr


def test_an_id_in_a_broken_file_is_not_wrong_usage(play):
    report = play({"a.py": dag_file("1 / 0"), "b.py": dag_file(dag_id="e")}, trigger="d")
    assert (report.ok, report.findings[0].kind, report.findings[0].places[0].code) == (False, "import-error", "1 / 0")


def test_a_file_of_a_project_sees_all_of_it_but_plays_alone(play):
    files = {
        "dags/team/a.py": dag_file(
            "import shared, from_plugins\n    from include.words import WORD",
            python_task("t", "print(shared.X, from_plugins.X, WORD, (Path(__file__).parent / 'x.bin').read_bytes())"),
            bash("script", "script.sh"),
        ),
        "dags/team/script.sh": "echo {{ params.n }} {{ ds }}",
        "dags/team/x.bin": b"\xff",
        "dags/shared.py": "X = 1",
        "dags/broken [copy].py": dag_file("1 / 0"),
        "plugins/from_plugins.py": "X = 2",
        "include/words.py": "WORD = 'three'",
    }
    files["dags/team/a.py"] = files["dags/team/a.py"].replace('"d", ', '"d", params={"n": 1}')
    report = play(files, "dags/team/a.py", trigger="d", conf={"n": 4})
    assert report.findings == []
    assert {task.name: task.output for task in report.runs[0].tasks} == {
        "t": ["1 2 three b'\\xff'"],
        "script": ["4 2026-03-01"],
    }


def test_a_file_as_windows_saves_it(play):
    def saved(text):
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    report = play({"mÿ dag.py": saved(dag_file(python_task("t", "raise ValueError('é')")))}, "mÿ dag.py", trigger="d")
    assert (report.findings[0].evidence, report.findings[0].places[0].code[:16]) == ("é", "raise ValueError")


def test_a_file_in_another_encoding_gets_the_cause(play):
    source = "# coding: cp1252\n" + dag_file(python_task("t", "print('é')"))
    report = play({"d.py": source.encode("cp1252")}, trigger="d")
    assert (report.ok, kinds(report)) == (False, {(None, "not-utf-8")})


def test_tmp_is_the_plays_own_and_the_users_settings_stay_out(tmp_path):
    name = f"/tmp/daglings-test-{os.urandom(6).hex()}"
    read = "print(Path(Variable.get('file')).read_text().strip(), Variable.get('file'), Variable.get('key', 'unset'))"
    source = dag_file(f"first = {bash('write', f'echo hello > {name}')}", python_task("read", read) + " << first")
    arguments = ["run", "d.py", "--trigger", "d", "--var", f"file={name}"]
    done = daglings(*arguments, cwd=write_files(tmp_path, {"d.py": source}), env={"AIRFLOW_VAR_KEY": "production"})
    assert f"│ hello {name} unset" in done.stdout
    assert f"bash_command = echo hello > {name}" in done.stdout
    assert not os.path.lexists(name)


def test_it_refuses_where_the_kernel_cannot_confine(sales, fresh_grader):
    refused = daglings("run", ".", cwd=sales, env=fresh_grader, through=without("landlock"))
    assert (refused.returncode, "nothing was played" in refused.stderr, "--unconfined" in refused.stderr) == (
        2,
        True,
        True,
    )


SURROUNDED = dag_file(
    "from airflow.providers.standard.operators.hitl import ApprovalOperator",
    python_task("variable", "print(Variable.get('region'))"),
    python_task("connection", "print(Connection.get('shop').port)"),
    python_task("library", "import not_installed"),
    python_task("provider", "import airflow.providers.not_installed"),
    bash("command", "not-installed"),
    bash("pooled", "true", "pool='narrow'"),
    "ApprovalOperator(task_id='ask', subject='Go?')",
    "task.sensor(lambda: False, task_id='wait', poke_interval=900)()",
)


def test_what_is_missing_is_named(play):
    assert kinds(play({"d.py": SURROUNDED}, trigger="d")) == {
        *((name, f"missing-{name}") for name in ("variable", "connection", "library", "provider", "command")),
        *(("pooled", "missing-pool"), ("ask", "waits-for-person"), ("wait", "waits-for-sensor")),
    }


def test_what_is_missing_can_be_given(play):
    report = play(
        {"d.py": SURROUNDED},
        trigger="d",
        variables={"region": "north"},
        connections={"shop": "postgres://db.invalid:5433"},
        pools={"narrow": 1},
        answer={"ask": "Approve"},
        stand_in=dict.fromkeys(["library", "d.pro*", "command", "wait"]),
    )
    (run,) = report.runs
    assert (report.findings, run.state) == ([], "success")
    assert (run.task("variable").output, run.task("connection").output) == (["north"], ["5433"])


def test_failing_and_slow_tasks_keep_their_retries_and_callbacks(play):
    settings = "retries=1, on_retry_callback=lambda context: 1 / 0"
    report = play(
        {"d.py": dag_file(python_task("t", "print('ran')", settings))}, trigger="d", fail={"t": 1}, slow={"t": "10m"}
    )
    first, second = report.runs[0].task("t").attempts
    assert (first.state, first.stand_in, second.state, second.stand_in) == ("up_for_retry", True, "success", False)
    assert (second.output, (second.ended - second.started) // timedelta(minutes=1)) == (["ran"], 10)
    assert (report.ok, kinds(report)) == (True, {("t", "callback-error")})


def test_a_failure_on_request_is_told_from_a_real_one(play):
    source = dag_file(bash("asked", "true"), bash("template", "echo {{ var.value.absent }}"))
    report = play({"d.py": source}, trigger="d", fail={"asked": None}, stand_in={"template": None})
    assert (report.ok, kinds(report)) == (False, {("asked", "failed-on-request"), ("template", "missing-variable")})


def test_each_dag_without_a_run_gets_its_reason(play):
    reasons = {
        "no-schedule": "",
        "not-due": "schedule='@daily', start_date=datetime(2030, 1, 1)",
        "past-end-date": "schedule='@daily', start_date=datetime(2020, 1, 1), end_date=datetime(2020, 2, 1)",
        "waits-for-assets": "schedule=[Asset('prices')]",
        "impossible-schedule": "schedule='0 0 30 2 *', start_date=datetime(2020, 1, 1)",
    }
    report = play(
        {f"{kind}.py": dag_file(bash("t", "true"), dag_id=kind, arguments=each) for kind, each in reasons.items()}
    )
    assert (report.ok, report.runs, kinds(report)) == (True, [], {(kind, kind) for kind in reasons})


def test_what_keeps_files_from_loading(play):
    report = play(
        {
            "dags/a.py": dag_file(),
            "dags/copy_of_a.py": dag_file(),
            "dags/uncalled.py": f"{HEAD}@dag\ndef forgotten(): pass",
            "dags/old.py": dag_file("from airflow.operators.bash import BashOperator", dag_id="old"),
            "dags/draft.py": dag_file("1 / 0"),
            "dags/.airflowignore": "draft.py",
            "plugins/p.py": "from airflow.plugins_manager import AirflowPlugin\n1 / 0",
        }
    )
    expected = {"duplicate-dag-id", "dag-not-called", "parse-warning", "ignored-files", "plugin-error", "no-schedule"}
    assert (report.ok, {finding.kind for finding in report.findings}) == (False, expected)


def test_what_is_not_played_is_said(play):
    source = dag_file(
        "import os; started = datetime.now()",
        python_task("user", "pass", "run_as_user='nobody'"),
        python_task("pod", "os.path.getmtime(__file__)", "executor_config={'image': 'x'}, email='a@example.invalid'"),
    )
    other = dag_file(bash("t", "true", "executor='KubernetesExecutor'"), dag_id="e")
    found = {finding.kind for finding in play({"d.py": source, "e.py": other}, trigger="d").findings}
    assert found >= {"run-as-user", "executor-config", "email", "file-times", "changes-at-import", "other-executor"}


def test_a_refused_conf_and_a_run_that_times_out(play):
    source = dag_file(
        bash("t", "true"), arguments="params={'n': Param(1, type='integer')}, dagrun_timeout=timedelta(minutes=5)"
    )
    refused = play({"d.py": source}, trigger="d", conf={"n": "many"})
    assert (refused.ok, kinds(refused)) == (False, {("d", "refused-action")})
    assert kinds(play({"d.py": source}, trigger="d", slow={"t": "20m"})) == {("d", "run-timeout")}


def test_a_dag_that_pauses_itself_says_so_and_has_no_next_tick(play):
    source = dag_file(bash("t", "true"), arguments="schedule='@daily', max_consecutive_failed_dag_runs=2")
    report = play({"d.py": source}, span="5d", fail={"t": None})
    assert (len(report.runs), report.dags[0].next_ticks) == (2, [])
    assert kinds(report) == {("t", "failed-on-request"), ("d", "paused-itself")}


def run_answer(course, folder, exercise, text):
    create(folder, course.folder)
    write_files(folder / "exercises" / exercise, {course.exercise(exercise).file: text})
    return daglings("run", exercise, cwd=folder).stdout


@pytest.mark.parametrize(("base", "is_rejection"), [("AirflowClusterPolicyViolation", True), ("Exception", False)])
def test_a_policy_may_reject_with_a_class_of_its_own(course, tmp_path, base, is_rejection):
    policy = (
        f"from airflow.exceptions import AirflowClusterPolicyViolation\nclass Refused({base}): ...\n"
        "def dag_policy(dag):\n    raise Refused('not today')\n"
    )
    output = run_answer(course, tmp_path, "manifest-policy", policy)
    assert "not today" in output
    assert ("rejected-by-policy" in output, "import-error" in output) == (is_rejection, not is_rejection)


def test_an_option_is_not_taken_for_a_look_alike_in_another_section(course, tmp_path):
    text = "[core]\ndag_concurrency = 4\nparalelsm = 4\n[scheduler]\nparsing_processes = 4\n"
    output = " ".join(run_answer(course, tmp_path, "scheduler-config", text).split())
    nearest = re.findall(r"nearest real option is (\S+ \S+)", output)
    assert nearest == ["[core] parallelism", "[dag_processor] parsing_processes"]


def test_a_long_catchup_is_not_the_default(play):
    source = dag_file(bash("t", "true"), arguments="schedule='@hourly', start_date=datetime(2021, 1, 1), catchup=True")
    report = play({"d.py": source}, at=None, span=None)
    assert (report.at.year, report.span, len(report.runs), kinds(report)) == (2021, "6h", 6, {("d", "long-catchup")})


def test_a_trigger_does_not_displace_the_scheduled_run(play):
    report = play({"d.py": dag_file(bash("t", "true"), arguments="schedule='@daily'")}, trigger=["d", "d"])
    assert [run.run_type for run in report.runs] == ["scheduled", "manual", "manual"]


def test_a_limit_names_itself_and_keeps_the_runs(play):
    source = dag_file(bash("t", "true"), arguments="schedule='@hourly'")
    report = play({"d.py": source}, span="1d", limits={"task_attempts": 3})
    assert (report.ok, report.findings[0].kind, report.runs[2].state) == (False, "limit-workload", "success")
    assert re.search("limit is 3 attempts.*`--limit task_attempts=N`", report.findings[0].message)


def test_an_exercise_lends_its_world(play, course):
    files = {"mine.py": course.exercise("xcom").solution()}
    assert play(files, "mine.py", trigger="*").findings[0].kind == "missing-library"
    assert {run.state for run in play(files, "mine.py", trigger="*", world="xcom").runs} == {"success"}


def test_the_fixture_raises_on_wrong_usage(play):
    with pytest.raises(DaglingsError, match="no task `x`"):
        play({"d.py": dag_file(bash("t", "true"))}, fail={"x": None})


def test_progress_and_ctrl_c(tmp_path):
    write_files(tmp_path, {"d.py": dag_file(bash("t", "true"), arguments="schedule='@hourly'")})
    screen, terminal = os.openpty()
    command = [*DAGLINGS, "run", "d.py", "--at", "2026-03-01", "--for", "300d", "--json"]
    options = {"cwd": tmp_path, "env": os.environ | {"TERM": "xterm"}, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(command, **options) as running:
        os.close(terminal)
        shown = b""
        while not re.search(rb"2026-03-\d\d \d\d:\d\d, (?:[3-9]|\d\d+) attempts", shown):
            shown += os.read(screen, 4096)
        running.send_signal(signal.SIGINT)
        report = json.loads(running.communicate()[0])
    os.close(screen)
    assert (running.returncode, report["findings"][0]["kind"], report["runs"][1]["state"]) == (
        1,
        "interrupted",
        "success",
    )


@pytest.mark.skipif(not (find_chromium() or os.environ.get("CI")), reason="Needs Chromium on the PATH.")
def test_output_stays_text_on_the_page_and_in_the_terminal(tmp_path):
    markup = "</pre><img src=x>"
    source = dag_file(
        python_task("t", f"print('{markup}\\x1b[2J'); raise ValueError('{markup}')"), bash("b", f"echo '{markup}'")
    )
    done = daglings("run", "d.py", "--trigger", "d", "--html", "d.html", cwd=write_files(tmp_path, {"d.py": source}))
    assert (markup in done.stdout, "\x1b" in done.stdout) == (True, False)
    with browser_page() as page:
        page.goto((tmp_path / "d.html").as_uri())
        assert (page.locator("img").count(), page.locator("figure").count()) == (0, 2)
        assert markup in page.locator(".dg-finding").inner_text()
        assert f"echo '{markup}'" in page.locator(".dg-tasks").inner_text()


def test_the_project_is_airflows_home_with_what_its_code_names(play):
    command = "cd $AIRFLOW_HOME && cp ./sql/q.sql include/copy && cat $AIRFLOW_HOME/include/copy"
    files = {
        "dags/d.py": "import utils.logs.ship\n" + dag_file(bash("t", command)),
        "dags/utils/logs/ship.py": "",
        "sql/q.sql": "SELECT 1",
        "include/.gitkeep": "",
    }
    report = play(files, trigger="d", at=date(2026, 3, 1))
    assert (report.findings, report.runs[0].task("t").xcoms) == ([], {"return_value": "SELECT 1"})
    with pytest.raises(DaglingsError, match="no DAG `e`"):
        report.runs_of("e")


def test_what_would_differ_silently_gets_a_finding(play):
    files = {
        "d.py": dag_file(bash("t", "true")) + "name = '/tmp/a/b'.split('/')[2]",
        "tenant.py": "from factory import build\n\nbuild('north')",
        ".airflowignore": "\ufeffold/",
    }
    report = play(files, trigger="d", environment={"AIRFLOW__CORE__DEFAULT_TASK_RETRIES": "1"})
    expected = {"tmp-as-text", "not-a-dag-file", "ignore-file-bom", "early-setting"}
    assert {finding.kind for finding in report.findings} == expected
