"""Each kind of damage is made, in whatever style the model is written."""

import ast

import pytest

from daglings.verify.mutants.making import mutants_of, rewrites_of

MODEL = '''"""Zoë's DAG: SELECT a FROM b WHERE c < d."""
with DAG("d", schedule="@daily", start_date=datetime(2025, 1, 1), default_args={"retries": 2}):
    first = BashOperator(task_id="first", bash_command="echo é {{ ds }} > out.txt")
    second = Query(
        task_id="second",
        sql=("SELECT sum(a) FROM b WHERE c >= :c"),  # (A comment)
    )

    @task
    def last(size):
        if size and (size) < datetime.now(UTC).year:
            raise ValueError(f"{size + 1}")
        Path("a").write_text("b")

    first >> second >> last(1)
'''


def mutants(files):
    tree = {path: text.encode() for path, text in files.items()}
    return {mutant.name: mutant.tree for mutant in mutants_of(tree, {"second": 1, "last": 2})}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("last: make it size <= datetime.now(UTC).year", "(size) <= datetime"),
        ("last: drop size", "if (size < datetime.now(UTC).year):"),
        ("last: swallow errors", "except Exception:"),
        ("last: empty the task", "def last(size):\n        pass\n\n"),
        ("last: append in place of write_text", "open('a', 1).write"),
        ("last: take the machine's local time for UTC", "datetime.now().replace(tzinfo=UTC)"),
        ("last: add trigger_rule='one_success'", '@task(trigger_rule="one_success")'),
        ("second: add trigger_rule='all_done'", ':c\', trigger_rule="all_done")'),
        ("second: WHERE c >= → >", "c > :c"),
        ("first: é {{ ds }} → { ds }", "echo é { ds } >"),
        ("first: ds }} > → >>", ">> out.txt"),
        ("d: 'retries': 2 → 3", '"retries": 3'),
        ("d: schedule='@daily' → '0 0 * * 1-5'", "0 0 * * 1-5"),
        ("d: add catchup=True", "catchup=True"),
        ("drop the arrow from second to last(1)", "(first >> second, last(1))[1]"),
    ],
)
def test_a_kind_of_damage_is_made(name, code):
    made = mutants({"d.py": MODEL})
    (found,) = (tree for each, tree in made.items() if each.replace("bash_command='echo ", "") == name)
    assert code in found["d.py"].decode()


def test_damage_that_changes_nothing_is_not_made():
    made = mutants({"d.py": MODEL})
    assert not [name for name in made if name.startswith("first: add trigger_rule") or "c < d" in name]
    meanings = {ast.dump(ast.parse(tree["d.py"])) for tree in made.values()}
    assert len(meanings) == len(made) and ast.dump(ast.parse(MODEL)) not in meanings


def test_other_styles_are_damaged_too():
    model = """
@task
async def last(): await send("select a from b\\nwhere c>=1 and d=2")
def rate(a):
\tassert a
\treturn round(a / 2)
chain(a, b, c)
"""
    names = "\n".join(mutants({"d.py": model}))
    for part in ("last: empty", "last: swallow", "last: add trigger_rule", "rate: swallow", "drop assert", "a * 2"):
        assert part in names
    assert all(part in names for part in ("arrow from b to c", "c>= → >", "and → OR", "d= → <="))


def test_names_survive_an_edit_elsewhere():
    assert mutants({"d.py": MODEL}).keys() == mutants({"d.py": f"import os\n\n# Another line.\n{MODEL}"}).keys()


def test_every_file_of_a_tree_is_damaged_but_no_comment():
    files = {"a.sh": "# Keep 7 days\nclean --yes\n", "b.cfg": "[core]\nsize = 8\n", "c.sql": "SELECT sum(a) -- of 7"}
    names = set(mutants(files))
    assert {"drop --yes", "b.cfg: size = 8 → 9", "b.cfg: drop size = 8", "c.sql: SELECT sum( → max("} <= names
    assert not [name for name in names if "7 →" in name]


def test_rewrites_spell_the_same_dag_differently():
    texts = {each.name: each.tree["d.py"].decode() for each in rewrites_of({"d.py": MODEL.encode()})}
    assert all(part in texts["spelt another way"] for part in ("last(1) << second << first", "'0 0 * * *'", "> size"))
    assert "tags=" in texts["documented and talkative"] and "\r\n" in texts["saved on Windows, with a comment"]
