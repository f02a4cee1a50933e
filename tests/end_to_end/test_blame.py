"""A learner's file never causes `error`. The machine and the checks never cause a mark."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from daglings import machine
from daglings.course.loading import Course
from daglings.course.work import Work
from daglings.grading.client import grade
from daglings.isolation import usage
from daglings.isolation.service import PACKAGE
from daglings.workspace.creating import create
from tests.conftest import DAGLINGS, daglings, grade_class, rows, without, write_files
from tests.processes import eventually, is_gone, processes_in, scenario_processes, warm_process
from tests.tiny_course import CHECKS, hello, scoring, write_class, write_course

as_root = pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="Needs root's rights.")
WAITS = "import subprocess; subprocess.run(['/bin/sleep', '1'], check=True)"
IMPORTS = "from datetime import *\nfrom airflow.sdk import *\n"
DEADLINE = "deadline=DeadlineAlert(DeadlineReference.DAGRUN_LOGICAL_DATE, timedelta(seconds=1), {}('asyncio.sleep'))"


def check_hello(folder, text, checks=CHECKS):
    return grade(Course(write_course(folder, checks)), [Work("hello", "hello.py", text.encode())]).exercises[0].steps[0]


def sleepers(processes=scenario_processes):
    with suppress(psutil.Error):
        return [process for process in processes() if process.name() == "sleep" and not is_gone(process)]


def first_step(done):
    return json.loads(done.stdout)["exercises"][0]["steps"][0]


@pytest.mark.parametrize(
    ("old", "new", "score", "said"),
    [
        ('"@daily"', '"0 0 31 4 *"', 8, "No date fits it"),
        ("catchup=False", DEADLINE.format("AsyncCallback"), 10, None),
        ("catchup=False", DEADLINE.format("SyncCallback"), 10, None),
        ("catchup=False", "dagrun_timeout=timedelta.max", 1, "Airflow's own processes could not go on"),
        ("retention_days = 30", "retention_days = 30; big = [10**5000]; odd = '\\ud800', float('nan')", 10, None),
        ("retention_days = 30", "raise ValueError('\\ud800')", 0, "half a character"),
        ("retention_days = 30", "raise KeyboardInterrupt", 0, "line 11: raise KeyboardInterrupt"),
        ("session.commit()", "raise ValueError('\\ud800')", 3, "line 27: raise ValueError"),
        ("session.commit()", "import os; os.kill(os.getpid(), 9)", 3, "your code sent it"),
        ("session.commit()", "raise ValueError('non-zero exit code -9.')", 3, "ValueError"),
        ("{deleted}", "{'9' * 5000}", 8, "Deleted"),
        ("session.commit()", "import os; os.abort()", 3, "Aborted"),
        ("session.commit()", "import os; os.write(0, b'junk' * 9)", 3, "could not go on"),
        ("session.commit()", "raise OSError(28, 'No space left on device')", 3, "No space"),
        ("session.commit()", "files = [open('/dev/null') for _ in range(999)]", 3, "Too many open files"),
        ("    engine =", "    BaseHook.get_hook('airflow_db').run('DROP TABLE dag_run')\n    engine =", 3, "damaged"),
    ],
)
def test_an_odd_file_is_the_learners(grade_cleanup, cleanup, old, new, score, said):
    result = grade_cleanup(IMPORTS + cleanup.solution().replace(old, new))
    assert (result.fault, result.score) == (None, score)
    assert said is None or said in result.first_open.message


def test_what_airflow_could_not_play_is_reviewed_in_class(tmp_path):
    odd = hello("Hello").replace("@task", "@task(owner=5)")
    (mark,) = grade_class(write_class(tmp_path, {"s/a/hello.py": odd}, "items = { hello = 2 }")).marks
    assert (mark.status, "could not go on" in mark.notes[0]) == ("review", True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("actions=[", "databases={'d': ''}, actions=[Observe('o', Query('SELECT * FROM tasks')), ", "no such table"),
        ("actions=[", "metadata_connection='m', actions=[Observe('o', Query('SELEKT 1')), ", "SELEKT"),
        ("actions=[", "actions=[Probe('p', 'result = ('), ", "SyntaxError"),
        ("actions=[", "actions=[Probe('p', 'result = rsult'), ", "rsult"),
        ("actions=[", "actions=[Probe('p', 'import os; os.lsitdir()'), ", "lsitdir"),
        ("actions=[", "actions=[Probe('p', 'import jsno'), ", "jsno"),
        ("actions=[", "actions=[Shell('s', 'config/typo.sh'), ", "typo.sh"),
        ("actions=[", "files={'config/airflow_local_settings.py': '('}, actions=[", "SyntaxError"),
        ("actions=[", "parallelism=0, actions=[", "parallelism"),
        ("actions=[", "scripts={'*': Script(states=('sucess',))}, actions=[", "sucess"),
        ("import pytest", "import pytest; assert False, 'at import'", "at import"),
        ("import pytest", "raise SystemExit", "SystemExit"),
        ("    output =", "    while True: submission.play(Scenario()).cancel()\n    output =", "more than 200"),
        ("    output =", "    while True: pass\n    output =", "while True"),
    ],
)
def test_a_slip_in_the_checks_is_an_error_of_that_exercise_alone(tmp_path, old, new, said):
    course = Course(write_course(tmp_path, CHECKS.replace(old, new)))
    works = [Work("hello", "hello.py", hello("Hello").encode()), Work("one", "answers.toml", scoring(4).encode())]
    broken, quiz = grade(course, works, side_by_side=False).exercises
    assert (broken.steps[0].status, quiz.score) == ("error", 4)
    assert "not your mistake" in broken.fault.message
    assert said in broken.fault.message


@pytest.mark.parametrize(
    ("module", "old", "new", "said"),
    [
        (
            "runtime/engine/logs.py",
            "        with suppress(",
            "        text == 'Hello' and None.slip\n        with suppress(",
            "slip",
        ),
        ("isolation/files.py", "in found if", "in found if sys.prefix not in str(path) and", "not work with Landlock"),
    ],
    ids=["a slip in the supervising code", "rules that grant nothing"],
)
def test_a_broken_installation_gives_an_error(tmp_path, copy_of_daglings, module, old, new, said):
    package, run = copy_of_daglings
    path, course = package / module, write_course(tmp_path / "c")
    path.write_text(path.read_text().replace(old, new))
    step = first_step(
        run("check", "hello", "--json", "--course", course, "--file", course / "solutions/t/hello/step1.py")
    )
    assert (step["status"], said in step["message"]) == ("error", True), step


@pytest.mark.parametrize("generations", range(5), ids=["command", "task", "fork server", "run", "warden"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_from_outside_is_played_again(tmp_path, generations, number):
    with ThreadPoolExecutor() as pool:
        step = pool.submit(check_hello, tmp_path, hello("Hello", WAITS))
        (sleeper,) = eventually(sleepers)
        [sleeper, *sleeper.parents()][generations].send_signal(number)
        assert step.result().status == "passed"


@pytest.mark.parametrize("generations", range(4), ids=["command", "task", "fork server", "run"])
def test_a_kill_that_persists_is_an_error_and_is_not_kept(tmp_path, generations):
    write_class(tmp_path, {"s/a/hello.py": hello("Hello", WAITS)}, "items = { hello = 2 }")
    with ThreadPoolExecutor() as pool:
        grading = pool.submit(grade_class, tmp_path)
        while not grading.done():
            for sleeper in sleepers() or ():
                with suppress(psutil.Error, IndexError):
                    [sleeper, *sleeper.parents()[:3]][generations].kill()
                    eventually(lambda gone=sleeper: is_gone(gone))
    (mark,) = grading.result().marks
    assert (mark.status, mark.score, "killed from outside" in mark.notes[0]) == ("fault", None, True)
    assert grade_class(tmp_path).marks[0].score == 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_a_command_in_a_shell_that_is_always_killed_gives_no_mark(tmp_path, number):
    in_bash = (
        hello("Hello").replace("@task", "@task.bash").replace("print('Hello')", "return '/bin/sleep 1 && echo Hello'")
    )
    with ThreadPoolExecutor() as pool:
        step = pool.submit(check_hello, tmp_path, in_bash)
        while not step.done():
            for sleeper in sleepers() or ():
                with suppress(psutil.Error):
                    sleeper.send_signal(number)
    assert (step.result().status, "killed from outside" in step.result().message) == ("error", True)


def test_a_check_that_loops_under_plain_pytest_costs_only_its_exercise(tmp_path):
    workspace, _ = create(
        tmp_path / "w", write_course(tmp_path / "c", CHECKS.replace("    trial =", "    while True: pass\n    trial ="))
    )
    write_files(workspace.root, {"answers.toml": scoring(4)})
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=workspace.root, capture_output=True, text=True)
    assert ("daglings: 4 of 10" in done.stdout, "still busy" in done.stdout) == (True, True)


@pytest.mark.parametrize("seconds", [3, usage.PAUSE_SECONDS + 1])
def test_a_pause_changes_no_verdict(tmp_path, seconds):
    hurried = hello("Hello", WAITS).replace("@task", "@task(execution_timeout=timedelta(seconds=2.5))")
    with ThreadPoolExecutor() as pool:
        step = pool.submit(check_hello, tmp_path, IMPORTS + hurried)
        eventually(sleepers)
        everything = [*warm_process().children(recursive=True), *warm_process("pytest").children()]
        for process in everything:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        time.sleep(seconds)
        for process in everything:
            with suppress(psutil.NoSuchProcess):
                process.resume()
        assert step.result().status == "passed"


@pytest.mark.parametrize("through", [(), without("landlock")], ids=["confined", "without Landlock"])
def test_no_process_outlives_its_warden_though_everything_is_killed(tmp_path, fresh_grader, through):
    script = (
        "import subprocess; subprocess.run(['bash', '-c', 'PATH=/bin; setsid sleep 99 & set -m; sleep 99 & sleep 99'])"
    )
    write_files(write_course(tmp_path), {"hello.py": hello("Hello", script)})
    command = [*through, *DAGLINGS, "check", "--file", "hello.py", "--course", "."]

    def own():
        return processes_in(fresh_grader["TMPDIR"])

    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | fresh_grader) as check:
        assert eventually(lambda: len(sleepers(own) or ()) == 3)
        run = min(own(), key=lambda process: len(process.parents()))
        check.send_signal(signal.SIGSTOP)
        for process in (*run.parents()[1::-1], check):
            process.kill()
    assert eventually(lambda: not own(), seconds=5)


def test_low_limits_fail_no_model_and_do_not_stay(course, fresh_grader):
    def check(limit):
        model = max(course.exercise("db-clean-command").solutions.glob("step*"))
        through = ["bash", "-c", f'ulimit {limit}; exec "$@"', "-"]
        done = daglings("check", "db-clean-command", "--file", model, "--json", env=fresh_grader, through=through)
        return {step["status"] for step in json.loads(done.stdout)["exercises"][0]["steps"]}, done.stdout

    assert check("-n 256")[0] == {"passed"}
    statuses, said = check("-n 20")
    assert ("error" in statuses, "failed" in statuses, "ulimit -n" in said) == (True, False, True)
    assert check("-c 0")[0] == {"passed"}


def test_a_large_stack_limit_takes_no_memory_from_threads(tmp_path, fresh_grader):
    threads = "import threading; [threading.Timer(0.1, int).start() for _ in range(4)]"
    write_files(write_course(tmp_path), {"hello.py": hello("Hello", threads)})
    options = {"cwd": tmp_path, "env": fresh_grader, "through": ["prlimit", f"--stack={2**29}:"]}
    assert daglings("check", "--file", "hello.py", "--course", ".", **options).returncode == 0


@as_root
@pytest.mark.parametrize(("processes", "status"), [(1000, "passed"), (12, "error")])
def test_a_user_without_a_name_or_with_few_processes(request, processes, status):
    tmp_path = Path(tempfile.mkdtemp(dir="/tmp"))  # Pytest's own folders are closed to other users.
    request.addfinalizer(lambda: shutil.rmtree(tmp_path))
    many = "import subprocess; [each.wait() for each in [subprocess.Popen(['/bin/sleep', '1']) for _ in range(9)]]"
    write_files(write_course(tmp_path), {"hello.py": hello("Hello", many)})
    os.chown(tmp_path, 54321, 54321)
    # The right to read stands in for an installation that this user could reach.
    user = (
        "setpriv --reuid 54321 --regid 54321 --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search"
    )
    options = {
        "env": {"TMPDIR": str(tmp_path)},
        "through": ["prlimit", f"--nproc={processes}", *user.split()],
        "cwd": tmp_path,
    }
    done = daglings("check", "--file", "hello.py", "--course", ".", "--json", **options)
    daglings("stop", **options)
    assert first_step(done)["status"] == status, done.stdout
    assert status == "passed" or "ulimit -u" in first_step(done)["message"]


@as_root
def test_a_student_who_fills_a_small_disk_costs_nobody_else(tmp_path):
    hog = hello("Hello", "import subprocess; open('big', 'wb').write(bytes(90 * 2**20))")
    files = {f"s/{name}/hello.py": hog if name == "b" else hello("Hello", WAITS) for name in "abcd"}
    (disk := write_class(tmp_path, files, "items = { hello = 2 }") / "disk").mkdir()
    script = f'mount -t tmpfs -o size=64m none "$TMPDIR"; "$@"; status=$?; {" ".join(DAGLINGS)} stop; exit $status'
    options = {"cwd": tmp_path, "env": {"TMPDIR": str(disk)}, "through": ["unshare", "-m", "sh", "-c", script, "-"]}
    done = daglings("grade", "s", "--out", "r", "--assignment", "a.toml", "--course", "c", "--jobs", "4", **options)
    assert [row["score"] for row in rows(tmp_path / "r").values()] == ["2", "", "2", "2"], done.stdout
    assert (done.returncode, "temporary folder is full" in rows(tmp_path / "r")["b"]["notes"]) == (2, True)


def test_confined_code_needs_no_file_of_the_package(tmp_path):
    """Rules on a checkout may grant nothing, as on a folder that Docker Desktop shares. So it gets none."""
    if any(PACKAGE.is_relative_to(folder) for folder in sys.path if folder.endswith("site-packages")):
        pytest.skip("daglings is installed among the libraries.")
    step = check_hello(tmp_path, hello("Hello", f"open({str(PACKAGE / 'errors.py')!r})"))
    assert "PermissionError" in step.message


@pytest.mark.parametrize(
    ("files", "gigabytes", "jobs"),
    [
        ({}, 500, 64),
        ({}, 8, 31),
        ({"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 500, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 500, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000", "a/b/memory.max": "max"}, 500, 64),
        ({"a/b/memory.max": str(2 * 2**30)}, 500, 6),
        ({"memory/c/memory.limit_in_bytes": str(768 * 2**20)}, 500, 1),
        ({"a/pids.max": "100"}, 500, 6),
    ],
)
def test_jobs_fit_the_memory_and_the_quotas(tmp_path, monkeypatch, files, gigabytes, jobs):
    write_files(tmp_path, files | {"own": "4:memory:/c\n1:cpu,cpuacct:/docker/c\n0::/a/b\n"})
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    memory = psutil.virtual_memory()._replace(available=gigabytes * 2**30)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert machine.jobs() == jobs
