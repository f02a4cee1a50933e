"""The magics, in a real kernel."""

import re

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from daglings.workspace.creating import create
from daglings.workspace.progress import read_progress

TASK = """\
from airflow.sdk import DAG, BaseHook, task
with DAG("mine"):
    @task
    def work():
        {}
    work()
"""


def execute(workspace, exercise, *cells):
    """The notebook's set-up and the answer's cell, then the cells given. Returns all but the first."""
    notebook = nbformat.read(workspace.notebook(exercise), as_version=4)
    notebook.cells = [cell for cell in notebook.cells if cell.source.startswith(("%reload_ext", "%%exercise"))]
    notebook.cells += map(new_code_cell, cells)
    folder = workspace.notebook(exercise).parent
    NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": folder}}).execute()
    return notebook.cells[-1 - len(cells) :]


def shown(cell, kind="text/plain"):
    return "".join(
        output.get("data", {}).get(kind, output.get("text", "\n".join(output.get("traceback", ()))))
        for output in cell.outputs
    )


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return create(tmp_path_factory.mktemp("whole"))[0]


def test_the_starter_fails_and_the_solution_passes_outside_the_kernel(workspace, cleanup):
    starter, solution, hostile, modules = execute(
        workspace,
        cleanup,
        f"%%exercise db-cleanup\n{cleanup.solution()}",
        "%%exercise db-cleanup\nimport airflow.sdk  # dag\nraise ValueError('<script>alert(1)</script>')",
        "import sys; print([name for name in ('airflow', 'sqlalchemy', 'pytest') if name in sys.modules])",
    )
    assert "Step 1, Create the DAG: failed" in shown(starter)
    assert "<code>db_cleanup_dag</code>" in shown(starter, "text/html")
    assert "10/10" in shown(solution)
    assert "cutoff: 30 days" in shown(solution, "text/html")
    assert "Line 3 of the cell" in shown(hostile)
    assert "<script>" not in shown(hostile, "text/html")
    assert "backups/db_cleanup/" in shown(hostile, "text/html")
    assert shown(modules) == "[]\n"


def test_an_untouched_cell_checks_the_file_and_does_not_replace_it(workspace, cleanup):
    workspace.file(cleanup).write_text(cleanup.solution())
    (cell,) = execute(workspace, cleanup)
    assert "All passed" in shown(cell)
    assert workspace.file(cleanup).read_text() == cleanup.solution()


def test_every_kind_of_cell_is_told_its_own_line_numbers(whole, cleanup):
    cells = {
        "%%exercise scheduler-config\n[core]\nparallelism\n": r"\[line +3\]",
        "%%exercise scheduler-config\nparallelism = 1\n": "line: 2",
        "%%exercise scheduler-config\n[core]\na = 1\na = 2\n": r"\[line +4\]",
        "%%exercise db-clean-command\nset -e\nfi\n": "Line 3 of the cell: syntax error",
        "\n# Mine\n%%exercise db-clean-command\nset -e\nfi\n": "Line 5 of the cell: syntax error",
        "%%exercise db-cleanup\nimport airflow  # dag\nif True:\npass\n": "statement on line 3.*Line 4 of the cell",
        "%%exercise queues\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> main\n": "merge conflict at line 2",
        "%%exercise queues\nimport survey_geokit\nfrom airflow.sdk import DAG\n": "Line 2 of the cell",
        "%%play try.sh\nairflow version\nfi\n": r"3\.4\.1.*Line 3 of the cell: syntax error",
        "%%play airflow.cfg\n[core]\nparallelism\n": r"\[line +3\]",
        "%%play\nprint(\"[line 5] 'x' on line 3\")": r"\[line 5\] 'x' on line 3",
        "%play db-cleanup # it's broken": "Line 4 of the cell for db_cleanup.py",
        "%%play\nprint(1)\n1 / 0\n": "Line 3 of the cell: 1 / 0",
    }
    for (cell, pattern), ran in zip(cells.items(), execute(whole, cleanup, *cells)[1:], strict=True):
        assert re.search(pattern, shown(ran), re.DOTALL), cell


def test_a_cell_and_its_options_are_taken_as_typed(workspace, cleanup):
    typed = '# Mine\nUSAGE = """\n>>> cutoff(30)\n... \n  \n"""\n'
    shows_conf = (
        "from airflow.sdk import DAG, task\n"
        "with DAG('mine'):\n"
        "    task(task_id='show')(lambda dag_run=None: print('days:', dag_run.conf['days'] + 1))()\n"
    )
    play = f"""%%play --trigger mine --conf '{{"days":4}}'\n{shows_conf}"""
    *_, played = execute(workspace, cleanup, f"%%exercise db-cleanup\n{typed}", play)
    assert workspace.file(cleanup).read_text() == typed
    assert "days: 5" in shown(played)


def test_slips_get_one_sentence_or_just_work(workspace, cleanup):
    step = cleanup.solution(1)
    _, commented, hint, check, no_id, line, typo, option = execute(
        workspace,
        cleanup,
        f"# My answer\n%%exercise db-cleanup\n{step}",
        "%hint",
        "%check",
        "%%exercise\nx = 1",
        "%exercise db-cleanup",
        "%hint db-clenup",
        "%play --fail",
    )
    assert "db-cleanup: 2/10" in shown(commented)
    assert "db-cleanup: 2/10" in shown(check)
    assert workspace.file(cleanup).read_text() == f"# My answer\n{step}"
    assert shown(hint) == cleanup.steps[1].hints[0]
    assert shown(no_id) == shown(line) == "Nothing was saved. The cell's first line must be: %%exercise db-cleanup"
    assert shown(typo) == "There is no exercise or quiz called db-clenup. Did you mean db-cleanup?"
    assert shown(option) == "--fail needs a value after it."


def test_airflow_code_in_a_plain_cell_is_told_where_it_runs(workspace, cleanup):
    workspace.file(cleanup).write_text(cleanup.solution())
    lone_task, tested = "from airflow.sdk import task\n@task\ndef f(): pass\nf()", f"{TASK.format('pass')}dag.test()"
    cells = {
        cleanup.examples()[1].code: "A plain cell has no Airflow to run this on: add `%%play`",
        "%env A=1\nfrom airflow import sdk\nsdk.Variable.get('a')": "add `%%play`",
        "  SqliteHook('shop').get_records('SELECT 1')": "add `%%play`",
        lone_task: 'call it inside `with DAG("mine"):`, and add `%%play`',
        f"%%play\n{lone_task}": 'call it inside `with DAG("mine"):`.',
        tested: "remove that call, and add `%%play`",
        f"%%play\n{tested}": "remove that call, and the play runs the DAG.",
        "cleanup_old_task_instances()": "play them with `%play db-cleanup`.",
        "db_cleanup_dag.test()": "play them with `%play db-cleanup`.",
        "dag.test()": "play them with `%play db-cleanup`.",
        "%%play ../db_cleanup.py\nprint(1)": "Only a bare name",
        "def task(): return 7\nprint(task())": "7",
        "print(task() + 1)": "8",
        "from json import *\nif 0: LinearOperator()\nprint(9)": "9",
    }
    for (cell, said), ran in zip(cells.items(), execute(workspace, cleanup, *cells)[1:], strict=True):
        assert said in shown(ran), cell
        assert "\n" not in shown(ran).strip(), cell


def test_a_learner_plays_their_answer_and_their_own_dag_ungraded(whole):
    branching = whole.course.exercise("branching")
    whole.file(branching).write_text(branching.solution())
    (whole.folder(branching) / "own.py").write_text(TASK.format("print('From a file')"))
    first, large, failing, own_file, own_cell = execute(
        whole,
        branching,
        """%play --at 2030-02-28T23:59 --conf '{"amount": 5000}'""",
        """%play branching --conf '{"amount": 5}' --fail pay_now""",
        "%play own.py --trigger mine",
        "%%play hooks-and-connections\nprint('<b>On top</b>')\n"
        + TASK.format("print(BaseHook.get_hook('library_desk').get_first('SELECT 6 * 7')); print('line\\n' * 999)"),
    )
    assert "10/10" in shown(first)
    assert all(
        text in shown(large) for text in ("manual__2030-02-28T23:59", "ask_manager  success", "pay_now  skipped")
    )
    assert "`pay_now` of `refund_routing` failed, as you asked" in shown(failing)
    assert "From a file" in shown(own_file)
    page = shown(own_cell, "text/html")
    (printed,) = re.findall(r'<pre class="dg-printed">(.*?)</pre>', page, re.DOTALL)
    assert printed.startswith("(42,)\nline")
    assert re.search(r"\[80\d lines cut\]", printed)
    assert "Running statement" in page.replace(printed, "")
    assert "&lt;b&gt;On top" in page
    assert read_progress(whole).of(branching).score == 10


def test_a_check_shows_what_was_printed_apart_from_airflows_log(workspace, cleanup, in_the_task):
    text = "print('While loading')\n" + in_the_task("print('x' * 1000, *range(100), sep='\\n')")
    page = shown(execute(workspace, cleanup, f"%%exercise db-cleanup\n{text}")[1], "text/html")
    loading, task = re.findall(r"Your code printed.*?<pre>(.*?)</pre>", page, re.DOTALL)
    assert loading == "While loading"
    assert task.startswith(f"{'x' * 400}[600 characters cut]\n0\n")
    assert "[42 lines cut]" in task
    assert task.endswith("old task instances")
    assert "Done. Returned" in page.partition("Airflow's log")[2]
