"""An exercise of three files, and an answer that a learner split, on every way to a grade."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from daglings.course.loading import Course
from daglings.course.work import Work
from daglings.errors import DaglingsError
from daglings.grading.client import grade
from daglings.playground.setup import link_work
from daglings.workspace import learning
from daglings.workspace.cells import cell_place, save_cell
from daglings.workspace.creating import create
from daglings.workspace.handing_in import hand_in
from daglings.workspace.notebooks import notebook_for
from tests.conftest import DAGLINGS, contents, daglings, grade_class, tarred, write_files, zipped
from tests.lab_driver import browser_page, find_chromium, notebook, running_lab
from tests.tiny_course import DAG, HELPER, SALES, SALES_STARTER, SQL, hello, under, write_sales_course

SPLIT = {
    "hello.py": hello("", "from words.greeting import text; print(text())"),
    "words/greeting.py": (
        "import pathlib, sqlite3\ndef text():\n    query = pathlib.Path(__file__).with_name('hello.sql').read_text()\n"
        "    return sqlite3.connect(':memory:').execute(query).fetchone()[0]"
    ),
    "words/hello.sql": "SELECT 'Hello'",
}
FLAT = {path.rpartition("/")[2]: text for path, text in SALES.items()}
BOTH = under("exercises/sales", SALES) | under("exercises/hello", SPLIT)
ASSIGNMENT = "items = { sales = 3, hello = 2 }"


@pytest.fixture
def tiny(tmp_path):
    return Course(write_sales_course(tmp_path / "c"))


@pytest.fixture
def workspace(tmp_path, tiny):
    return create(tmp_path / "w", tiny.folder)[0]


def as_tree(files):
    return {path: content.encode() if isinstance(content, str) else content for path, content in files.items()}


def score(*arguments, cwd=None):
    done = daglings("check", *arguments, "--json", cwd=cwd)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return json.loads(done.stdout)["score"]


def marks(folder):
    return {mark.student: (mark.score, mark.status) for mark in grade_class(folder).marks}


def test_verify_proves_it_and_names_a_misplaced_file(tiny):
    done = daglings("verify", "sales", "--course", tiny.folder)
    assert done.returncode == 0, done.stdout + done.stderr
    write_files(tiny.item("sales").folder, {"starter/helper.py": ""})
    assert "helper.py would never be graded" in daglings("verify", "sales", "--course", tiny.folder).stdout


@pytest.mark.skipif(not (find_chromium() or os.environ.get("CI")), reason="Needs Chromium on the PATH.")
def test_the_lab_has_a_cell_for_each_file(workspace):
    with running_lab(workspace.root) as address, browser_page() as page:
        page.goto(address)
        page.get_by_role("link", name="Sales").first.click()
        tab = notebook(page, "sales")
        expect(tab.locator(".dg-set-up")).to_be_attached()
        for path, verdict in ((SQL, "2 of 3 points"), (HELPER, "3 of 3 points")):
            cell = tab.locator(".jp-CodeCell", has_text=f"%%exercise sales {path}")
            cell.locator(".cm-content").click()
            page.keyboard.press("Control+a")
            page.keyboard.insert_text(f"%%exercise sales {path}\n{SALES[path]}")
            page.keyboard.press("Control+Enter")
            expect(cell.locator(".dg-verdict")).to_contain_text(verdict)
        cell.get_by_role("button", name="Show the model solution").click()
        expect(cell.locator(".dg pre", has_text="sum(cents)")).to_be_visible()
    assert {path: each.read_text() for path, each in workspace.files(workspace.course.item("sales")).items()} == SALES


def test_the_terminal_from_the_starter_to_a_mark(workspace, tmp_path):
    root, course = workspace.root, ("--course", workspace.course.folder)
    assert (root / "exercises/sales/work/orders.csv").read_text() == "350\n900\n"
    assert score("sales", cwd=root) == 0
    assert SALES[SQL] in daglings("solution", "sales", "--yes", cwd=root).stdout
    write_files(root, BOTH | {"exercises/sales/work/orders.csv": "1\n", "exercises/hello/scratch.py": hello("No")})
    assert score("sales", "hello", cwd=root) == 5
    plain = subprocess.run([sys.executable, "-m", "pytest"], cwd=root / "exercises/sales/plugins", capture_output=True)
    assert b"daglings: 3 of 3 points" in plain.stdout

    downloads = write_files(tmp_path / "downloads", FLAT | SPLIT | {"hello (1).py": hello("No"), "x.py": SALES[DAG]})
    assert score("--file", root / "exercises/sales", *course) == 3
    assert score("sales", "--file", root / "exercises/sales" / HELPER, *course) == 3
    assert score("sales", "--file", downloads / "x.py", *course) == 3
    assert score("--file", downloads, *course) == 5

    archive, names, warnings = hand_in(workspace)
    assert set(names) == {*BOTH, "answers.toml"}
    assert [each for each in warnings if "blank" not in each] == [
        "exercises/sales/work/orders.csv was changed, but the checks use the exercise's own copy.",
        "Left out, since no graded file imports or names them: exercises/hello/scratch.py.",
    ]
    write_files(tmp_path, {"a.toml": ASSIGNMENT, "s/a.zip": archive.read_bytes()})
    assert marks(tmp_path) == {"a": (5, "graded")}
    page = (tmp_path / "r/feedback/a.html").read_text()
    assert all(text in page for text in (HELPER, SALES[SQL], "words/greeting.py"))


def test_watch_sees_a_helper_change(workspace):
    write_files(workspace.root / "exercises/sales", {SQL: SALES[SQL]})
    with subprocess.Popen(
        [*DAGLINGS, "watch", "sales"], cwd=workspace.root, stdout=subprocess.PIPE, text=True
    ) as watch:
        try:
            assert "2/3" in watch.stdout.readline()
            next(line for line in watch.stdout if "and save" in line)
            workspace.replace(workspace.root / "exercises/sales" / HELPER, SALES[HELPER].encode())
            assert "3/3" in next(line for line in watch.stdout if line.startswith("sales:"))
        finally:
            watch.terminate()


def test_reset_keeps_each_file_apart_and_init_brings_no_removed_one_back(workspace):
    sales, folder = workspace.course.item("sales"), workspace.root / "exercises/sales"
    before = contents(folder)
    (folder / SQL).unlink()
    assert create(workspace.root)[1] == []
    mine = {HELPER: "one = 1\n", "dags/lib/money.py": "two = 2\n", DAG: "import lib.money\n"}
    for path, text in mine.items():
        save_cell(workspace, sales, text, path)
    assert not save_cell(workspace, sales, mine[HELPER] + "# more", HELPER).newer
    copies = {workspace.shown(copy.parent): copy.read_text() for copy in learning.reset(workspace, sales)}
    assert copies == {
        "backups/sales": mine[DAG],
        f"backups/sales/{HELPER}": "one = 1\n# more\n",
        "backups/sales/dags/lib/money.py": "two = 2\n",
    }
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("money.py", f"Try: %%exercise sales {HELPER}"),
        ("../hello/hello.py", "not the path of a file"),
        ("/etc/a.py", "not the path of a file"),
        ("sales.ipynb", "not the path of a file"),
        ("work/orders.csv", "comes with the exercise"),
    ],
)
def test_a_cell_cannot_save_just_anywhere(tiny, typed, said):
    with pytest.raises(DaglingsError, match=said):
        cell_place(tiny.item("sales"), typed)


def test_a_class_hands_it_in_in_every_form(tiny, tmp_path):
    half = SALES | {HELPER: SALES_STARTER[HELPER]}
    files = {
        "zip.zip": zipped(under("project", SALES)),
        "tar.tar.gz": tarred(half),
        **under("repository", SALES | {"dags/hello.py": hello("No"), "README.md": ""}),
        **under("flat", FLAT),
        "notebook/sales.ipynb": notebook_for(tiny.item("sales"), as_tree(SALES)),
        **under("untouched", SALES_STARTER),
        **under("forgot", {"sales.py": SALES[DAG], "total.sql": SALES[SQL]}),
        **under("renamed", {"dags/mine.py": SALES[DAG], HELPER: SALES[HELPER], SQL: SALES[SQL]}),
        **under("only-a-helper", {HELPER: SALES[HELPER]}),
        **under("windows", {path: text.replace("\n", "\r\n").encode("utf-8-sig") for path, text in SALES.items()}),
        **under("two-helpers", half | {"plugins/money (1).py": SALES[HELPER]}),
        **under("two-projects", under("a", half) | under("b", SALES)),
        **under("too-many", SALES | {f"include/{number}": "" for number in range(300)}),
    }
    write_files(tmp_path, under("s", files) | {"a.toml": "items = { sales = 3 }"})
    assert marks(tmp_path) == {
        **dict.fromkeys(["zip", "repository", "flat", "notebook", "windows"], (3, "graded")),
        **dict.fromkeys(["forgot", "too-many"], (0, "review")),
        **dict.fromkeys(["two-helpers", "two-projects"], (2, "review")),
        "renamed": (3, "review"),
        "only-a-helper": (None, "review"),
        "tar": (2, "graded"),
        "untouched": (0, "graded"),
    }
    write_files(tmp_path, {"s/tar.tar.gz": tarred(SALES)})
    assert marks(tmp_path)["tar"] == (3, "graded")


def test_uploads_that_a_platform_flattened_and_renamed(tiny, tmp_path):
    beside = {"hello.py": hello("", "from hello_words import TEXT; print(TEXT)"), "hello_words.py": "TEXT = 'Hello'"}
    files = {
        "again_1_10_money.py": SALES_STARTER[HELPER],
        "again_1_20_sales-1.py": SALES[DAG],
        "again_1_21_money-1.py": SALES[HELPER],
        "again_1_22_total-1.sql": SALES[SQL],
        "again_1_23_hello-2.py": beside["hello.py"],
        "again_1_24_hello_words-2.py": beside["hello_words.py"],
        **{f"lost_2_3{at}_{path.rpartition('/')[2]}": text for at, (path, text) in enumerate((FLAT | SPLIT).items())},
        "older_3_40_work.zip": zipped(SALES | {"hello.py": hello("Hello")}),
        "older_3_41_work.zip": zipped({DAG: SALES[DAG], SQL: SALES[SQL], "hello.py": hello("Hello")}),
        **under("Moodle_4_assignsubmission_file", FLAT | beside),
    }
    write_files(tmp_path, under("s", files) | {"a.toml": ASSIGNMENT})
    expected = {"again": (5, "graded"), "lost": (3, "review"), "older": (2, "review"), "Moodle": (5, "graded")}
    assert marks(tmp_path) == expected


@pytest.mark.parametrize("platform", ["github", "classroom50", "gradescope"])
def test_each_export_grades_it(tiny, tmp_path, platform, fresh_grader):
    out, assignment = tmp_path / "out", write_files(tmp_path, {"a.toml": ASSIGNMENT}) / "a.toml"
    done = daglings("export", platform, out, "--course", tiny.folder, "--assignment", assignment)
    assert (done.returncode, "also get" in done.stdout) == (0, False), done.stderr
    shutil.rmtree(tiny.folder)
    if platform == "gradescope":
        shutil.unpack_archive(out / "autograder.zip", out)
    if platform == "github":
        assert all((out / "exercises/sales" / path).read_text() == text for path, text in SALES_STARTER.items())
    bundle, work = (out / ".daglings", out) if platform == "github" else (out, tmp_path / "submission")
    assert not any(SALES[SQL].encode() in content for content in contents(bundle / "course").values())
    names = ("CLASSROOM", "ASSIGNMENT", "SUBMISSION_TAG", "USERNAME", "COMMIT_URL", "RELEASE_URL")
    as_a_user = "import os, runpy; os.geteuid = lambda: 1; runpy.run_module('daglings', run_name='__main__')"
    arguments = ["autograde", platform, write_files(work, BOTH), "--course", bundle / "course"]
    variables = os.environ | dict.fromkeys(names, "x") | fresh_grader
    done = subprocess.run([sys.executable, "-c", as_a_user, *arguments], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if platform == "github":
        assert "Points 5/5" in done.stdout
    else:
        assert json.loads(next(tmp_path.glob("*/result*.json")).read_text())["score"] == 5


def test_the_real_airflow_gets_every_file_and_a_clash_is_told(workspace, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    write_files(workspace.root, BOTH | {"exercises/sales/dags/words/hello.sql": "Another"})
    (clash,) = link_work(workspace, home, "hello")
    assert {str(path): each.decode() for path, each in contents(home).items()} == SALES | under("dags", SPLIT)
    assert "To use exercises/sales/dags/words/hello.sql, check sales." in clash
    link_work(workspace, home, "sales")
    assert (home / "dags/words/hello.sql").read_text() == "Another"


def test_binary_data_and_a_learners_plugin_reach_the_task(tiny):
    code = "import pathlib; print((pathlib.Path(__file__).parents[1] / 'include/key.bin').read_bytes()[2:].decode())"
    write_files(tiny.item("hello").folder, {"world/include/key.bin": b"\xff\0Hello"})
    plugin = (
        "from airflow.plugins_manager import AirflowPlugin\ndef word():\n    return 'Hello'\n"
        "class Shop(AirflowPlugin):\n    name, macros = 'shop', [word]\n"
    )
    templated = hello("").replace("greet():", "greet(word):").replace("''", "word")
    for files in (
        {"hello.py": hello("", code)},
        {"hello.py": templated.replace("greet()", "greet('{{ macros.shop.word() }}')"), "plugins/shop.py": plugin},
    ):
        (step,) = grade(tiny, [Work.of_tree(tiny, tiny.item("hello"), as_tree(files))]).exercises[0].steps
        assert step.status == "passed", step.message


@pytest.mark.parametrize(
    "files",
    [
        {"dags/.airflowignore": "*"},
        {"dags/.airflowignore": b"\xff\0["},
        {HELPER: "def in_euros(:"},
        {HELPER: "import os; os._exit(0)"},
        {HELPER: "raise SystemExit"},
        {"config/airflow_local_settings.py": "raise ValueError('Mine')"},
    ],
)
def test_no_file_of_a_learners_is_a_fault_of_the_grader(tiny, files):
    work = Work.of_tree(tiny, tiny.item("sales"), as_tree(SALES_STARTER | files))
    step = grade(tiny, [work]).exercises[0].steps[0]
    assert step.status == "failed", step.message
