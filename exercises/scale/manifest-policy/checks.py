import json
import re
from datetime import timedelta
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import unquote

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import Blocked, Scenario, listed, own_output, seen

VERDICT = "daglings saw a violation by "
DAG_FILE = f"""
from urllib.parse import quote

from airflow.dag_processing.dagbag import DagBag
from airflow.exceptions import AirflowClusterPolicyViolation
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, BaseSensorOperator, task

# Airflow keeps one import error a file, so each DAG's is printed on its way there.
def bag_dag(self, dag, bag=DagBag.bag_dag):
    try:
        bag(self, dag)
    except AirflowClusterPolicyViolation as violation:
        print({VERDICT!r} + dag.dag_id, quote(str(violation)[:1000], errors="replace"), flush=True)
        raise

DagBag.bag_dag = bag_dag

def add(task_id, **settings):
    if task_id == "mapped":
        BashOperator.partial(task_id=task_id, **settings).expand(bash_command=["true"])
    elif task_id == "decorated":
        task(task_id=task_id, **settings)(lambda: None)()
    elif task_id in ("empty", "sensor"):
        (EmptyOperator if task_id == "empty" else BaseSensorOperator)(task_id=task_id, **settings)
    else:
        BashOperator(task_id=task_id, bash_command="true", **settings)
"""
KINDS = {
    "mapped": "the mapped task (made with `expand`)",
    "decorated": "the `@task`",
    "empty": "the `EmptyOperator`",
    "sensor": "the sensor",
}
OWNED = {"owner": "robin"}
SHUT_OUT = "This cannot be judged while your policy keeps out DAGs that follow every rule."


class Case(NamedTuple):
    dag_id: str
    file: str
    tasks: dict
    """The settings of each task, by its id."""
    default_args: dict = OWNED

    def __str__(self):
        return f"`{self.dag_id}` in `{self.file}`"

    @property
    def text(self):
        tasks = "".join(f"    add({task_id!r}, **{settings!r})\n" for task_id, settings in self.tasks.items())
        return f"with DAG({self.dag_id!r}, default_args={self.default_args!r}):\n{tasks or '    pass'}\n"


def draw_cases(draw):
    """A manifest, and the DAGs that try each rule."""
    maps, ads, stranger, db, api, shared, theirs, unlisted, geo, big, gpu = draw.words(11)
    db, api, shared, theirs = f"{db}_db", f"{api}_api", f"{shared}_db", f"{theirs}_db"
    branch, partner = f"{maps}_eu2", f"3D_{ads}"
    teams = {
        maps: {"source": f"teams/{maps}", "pools": [db, shared, api], "queues": [geo, big]},
        ads: {"source": "marketing", "pools": [theirs, shared], "queues": [gpu, big]},
        branch: {"source": f"teams/{branch}", "pools": [], "queues": []},
        partner: {"source": "teams/Partners/3d+", "pools": [f"Render.{api}"], "queues": [f"GPU-{big}"]},
    }
    for name, team in teams.items():
        team["owner"] = f"{name}-data@example.com"
    home, next_door = f"teams/{maps}/tiles.py", f"teams/{branch}/rivers.py"
    nested, above = f"marketing/teams/{maps}/roads.py", f"teams/{maps}.py"
    outsourced = f"{teams[partner]['source']}/a/b/c/_models.py"
    work, own = {"work": {}}, {"pool": db, "queue": geo}

    def twins(dag_id, file):
        """With a task and without, since a fault in judging tasks belongs to step 3."""
        return Case(dag_id, file, work), Case(f"{dag_id}2", file, {})

    def offender(name, key, value, task_id="work", others=None, team=maps, file=home, default_args=OWNED):
        tasks = {"first": {}, task_id: (others or {}) | {key: value}, "last": {}}
        return Case(f"{team}.{name}", file, tasks, default_args), task_id, key, value

    stays = [
        "robin",
        "airflow-admins@example.com",
        "data-airflow",
        "air",
        "Airflow",
        "airflow, robin",
        teams[ads]["owner"],
    ]
    return SimpleNamespace(
        teams=teams,
        named=[
            twins(f"{maps}.tiles", home),
            twins(f"{maps}.Tiles-v2.daily.x", home),
            twins(f"{branch}.x", next_door),
            twins(f"{maps}.24_größen", home),
            twins(f"{partner}.models", outsourced),
        ],
        misnamed=[
            (Case(f"{stranger}.index", home, work), f"The manifest has no team `{stranger}`."),
            (Case(f"{maps}earch.index", home, work), f"`{maps}earch` only starts like the team `{maps}`."),
            (Case(f"{maps[:-1]}.index", home, work), f"`{maps[:-1]}` is only a part of the namespace `{maps}`."),
            (Case(maps, home, work), "That is a namespace alone, with no dot and no name."),
            (Case(f"{maps}_tiles", home, work), f"It has no dot after `{maps}`."),
            (Case(f"{maps}-old.index", home, work), f"Its namespace is `{maps}-old`: all before the first dot."),
            (Case(f"{maps}_old.index", home, work), f"Its namespace is `{maps}_old`: all before the first dot."),
            (Case(f"old.{maps}.index", home, work), "Its namespace is `old`: what comes before the first dot."),
            (Case(f".{maps}.index", home, work), "It has no namespace before the first dot."),
            (Case(f"{maps.title()}.index", home, work), f"The team is `{maps}`, and letter case counts in an id."),
            (Case(f"{stranger}.empty", home, {}), "It has no tasks, so only `dag_policy` gets to see it."),
        ],
        blank_name=Case(f"{maps}.", home, work),
        nested=twins(f"{ads}.clicks", nested),
        misplaced=[
            (Case(f"{maps}.roads", nested, work), f"The file's path starts in `marketing`, which belongs to `{ads}`."),
            (Case(f"{maps}.rivers", next_door, work), f"`{branch}` is another folder, whose name only starts alike."),
            (Case(f"{maps}.above", above, work), "The file lies beside that folder, and not in it."),
            (Case(f"{maps}.loose", "loose.py", work), "The file lies in the DAG folder itself."),
            (Case(f"{partner}.spy", home, work), f"The file is in the folder of `{maps}`."),
            (Case(f"{ads}.spy", home, work), f"The file is in the folder of `{maps}`."),
            (Case(f"{branch}.spy", home, work), f"The file is in the folder of `{maps}`."),
            (Case(f"{maps}.empty", above, {}), "The DAG has no tasks, so only `dag_policy` gets to see it."),
        ],
        allowed=[
            Case(f"{maps}.plain", home, work),
            Case(f"{maps}.own", home, {"work": own}),
            Case(f"{maps}.own.pool", home, {"group.work": {"pool": api}}),
            Case(f"{maps}.own.queue", home, {"decorated": {"queue": big}}),
            Case(f"{maps}.shared", home, {"mapped": {"pool": shared, "queue": geo}}),
            Case(f"{ads}.shared", nested, {"work": {"pool": shared, "queue": big}}),
            Case(f"{ads}.{maps}.report", nested, {"work": {"pool": theirs, "queue": gpu}}),
            Case(f"{partner}.own", outsourced, {"work": {"pool": f"Render.{api}", "queue": f"GPU-{big}"}}),
            Case(f"{branch}.plain", next_door, work),
        ],
        offenders=[
            offender("relief", "pool", theirs, others={"queue": geo}),
            offender("borders", "queue", gpu, others={"pool": db}),
            offender("pool.only", "pool", theirs),
            offender("queue.only", "queue", gpu),
            offender("bids", "pool", db, team=ads, file=nested),
            *(offender(f"pool{n}", "pool", name) for n, name in enumerate([unlisted, db[:-1], f"{db}2", db.upper()])),
            *(
                offender(f"queue{n}", "queue", name)
                for n, name in enumerate([unlisted, geo[:-1], f"{geo}2", geo.upper()])
            ),
            *(offender(f"named.{key}", key, f"{maps}_extra") for key in own),
            offender(f"{ads}.copy", "pool", theirs),
            offender("grouped", "pool", theirs, "group.work"),
            offender("inherited.pool", "pool", theirs, default_args=OWNED | {"pool": db}),
            offender("mixed.pool", "pool", geo),
            offender("mixed.queue", "queue", db),
            *(offender(f"near.{name}", "pool", name) for name in ("default", "default_pool2")),
            *(offender(f"near.queue.{name}", "queue", name) for name in ("default_pool", "fault")),
            offender("no.pools", "pool", db, team=branch, file=next_door),
            offender("no.queues", "queue", geo, team=branch, file=next_door),
            *(offender(f"{kind}.pool", "pool", theirs, kind) for kind in KINDS),
            *(offender(f"{kind}.queue", "queue", gpu, kind) for kind in KINDS),
        ],
        ownerless=[
            Case(f"{maps}.names", home, {"work": own}, {}),
            Case(f"{maps}.labels", home, {"first": own, "plain": {}, "last": {"owner": "airflow"}}, {}),
            Case(f"{ads}.budget", nested, {"first": OWNED, "plain": {}, **{kind: {} for kind in KINDS}}, {}),
            Case(f"{branch}.labels.daily", next_door, work, {}),
            Case(f"{maps}.owned", home, {f"work{n}": {"owner": name} for n, name in enumerate(stays)}, {}),
            Case(f"{maps}.inherits", home, {"work": {}, "mapped": {}, "last": {"owner": "airflow"}}),
        ],
        ownerless_offenders=[
            offender("nobody.pool", "pool", theirs, default_args={}),
            offender("nobody.queue", "queue", gpu, default_args={}),
            offender("nobody.mapped", "pool", theirs, "mapped", default_args={}),
        ],
    )


class Policy:
    """What the learner's policy does to each case, in Airflow's DAG processor."""

    def __init__(self, submission, teams, cases):
        self.submission, self.teams = submission, teams
        busiest = max({case.file for case in cases}, key=[case.file for case in cases].count)
        halves = [case for case in cases if case.file == busiest], [case for case in cases if case.file != busiest]
        self.trials = {case.file: trial for half in halves for trial in [self.parse(half)] for case in half}

    def parse(self, cases):
        files = {"config/teams.yaml": json.dumps(self.teams)}
        for case in cases:
            files[f"dags/{case.file}"] = files.get(f"dags/{case.file}", DAG_FILE) + case.text
        return self.submission.play(Scenario(files=files, duration=timedelta(0)), folder="config")

    def dag(self, case):
        return self.trials[case.file].finished().dags.get(case.dag_id)

    def violation(self, case):
        """Its text, for a DAG that did not load. None if the DAG was dropped in silence."""
        lines = own_output(self.trials[case.file].finished().parses[case.file])
        if found := re.search(rf"{VERDICT}{re.escape(case.dag_id)} (\S*)", "\n".join(lines)):
            return unquote(found[1])
        alone = self.parse([case])  # So that the error is this DAG's.
        parse = alone.finished().parses[case.file]
        if parse.error and parse.error.type == "AirflowClusterPolicyError" and parse.error.cause:
            parse = replace(parse, error=parse.error.cause)  # Airflow wraps whatever else a policy raises.
        assert not parse.import_error, (
            alone.explain.crash(f"Applying your policy to `{case.dag_id}`", parse)
            + "\n\nA policy must either let a DAG through, or raise `AirflowClusterPolicyViolation`."
        )
        assert parse.imported and not (parse.error or parse.exit_code), alone.explain.crash(
            "Loading your policy", parse
        )
        return None

    def code_has(self, pattern):
        return next(iter(self.trials.values())).code_has(pattern)

    def team(self, case):
        return self.teams[case.dag_id.partition(".")[0]]

    def accepted(self, case, because):
        if not (dag := self.dag(case)):
            text = self.violation(case)
            what = "skipped it." if text is None else f'rejected it with "{text}"'
            raise AssertionError(f"Expected {case} to load, but your policy {what}\n\n{because}")
        return dag

    def rejected(self, case, because, named):
        expected = f"Expected your policy to reject {case}"
        assert not self.dag(case), f"{expected}, but it loaded. {because}" + seen(
            (
                self.code_has(r"(return |^[ \t]*)AirflowClusterPolicyViolation\("),
                "A violation counts only with `raise`.",
            ),
            (
                not (self.code_has(r"\bdag_policy\b") and self.code_has(r"\btask_policy\b"))
                and self.code_has(r"^def (?!dag_policy\b|task_policy\b)\w*polic"),
                "Airflow finds a policy only by its exact name, `dag_policy` or `task_policy`.",
            ),
        )
        text = self.violation(case)
        assert text is not None, (
            f"{expected}, but it was skipped without a word. Raise `AirflowClusterPolicyViolation`, with a text."
        )
        assert re.search(rf"(?<!\w){re.escape(named)}(?!\w)", text), (
            f'`{case.dag_id}` was rejected with "{text}". Its author needs to see `{named}` in that text.'
        ) + seen((re.search(r"\{[\w.]+\}", text), "To fill in its braces, a string needs an `f`."))


def cases_in(value):
    if isinstance(value, Case):
        return [value]
    return [case for each in value for case in cases_in(each)] if isinstance(value, list | tuple) else []


@pytest.fixture(scope="module")
def cases(submission):
    return draw_cases(submission.draw("teams"))


@pytest.fixture(scope="module")
def policy(submission, cases):
    return Policy(submission, cases.teams, cases_in(list(vars(cases).values())))


def open_files(policy, cases):
    """Those in which a proper DAG loads. Steps 1 and 2 report the others."""
    if not any(map(policy.dag, cases.named[0])):
        raise Blocked(SHUT_OUT)
    return {twins[0].file for twins in [*cases.named, cases.nested] if any(map(policy.dag, twins))}


def a_task(task_id):
    return KINDS.get(task_id, f"the task `{task_id}`")


def require_rejection(policy, offender, offenders):
    case, task_id, key, value = offender
    settings, team = case.tasks[task_id], policy.team(case)
    other = "queue" if key == "pool" else "pool"
    holders = [name for name, each in policy.teams.items() if value in each[f"{key}s"]]
    allowed = ["default_pool" if key == "pool" else "default", *team[f"{key}s"]]
    because = (
        f"In it, {a_task(task_id)}, the second of three, uses the {key} `{value}`, with "
        f"{f'a {other} of its own team' if other in settings else f'the default {other}'}. "
        f"The team may use only {listed(allowed)}."
    ) + seen(
        (
            all(policy.dag(each) for each, _, kind, _ in offenders if kind == key),
            f"Your policy let every forbidden {key} through, each in a task whose {other} was allowed.",
        ),
        (task_id in KINDS, "Your policy does reject an ordinary `BashOperator` for that."),
        (not team[f"{key}s"], f"Its list `{key}s` is empty."),
        (holders, f"`{value}` belongs to {listed(holders)}."),
        (value in ("default_pool", "default", *team[f"{other}s"]), f"`{value}` is allowed as a {other} only."),
        (any(value.lower() in name or name in value for name in allowed), "Only the whole, exact name counts."),
        otherwise=" No team lists that name.",
    )
    policy.rejected(case, because, value)


@pytest.mark.step(1)
def test_ids_need_a_namespace(policy, cases, remark):
    for case, without_tasks in cases.named:
        because = (
            f"Its namespace ends at the first dot, and the manifest has {listed(policy.teams)}. "
            f"That team's `source` is `{policy.team(case)['source']}`."
        ) + seen(
            (
                case is cases.named[0][0] and policy.code_has(r"\.fileloc") and not policy.code_has("relative_fileloc"),
                "`dag.fileloc` is an absolute path. `dag.relative_fileloc` starts in the DAG folder.",
            ),
            (case.dag_id.startswith("3D"), "In a namespace, capitals and digits count just as they are written."),
            (not case.dag_id.isascii(), "A name may start with a digit, and hold letters outside ASCII."),
        )
        if not policy.dag(without_tasks):
            policy.accepted(case, because)
    for case, because in cases.misnamed:
        policy.rejected(case, because, case.dag_id)
    if policy.dag(cases.blank_name):
        remark(f"Your policy lets `{cases.blank_name.dag_id}` load, whose name after the dot is empty.")


@pytest.mark.step(2)
def test_files_lie_in_the_source_folder(policy, cases):
    open_files(policy, cases)
    case, without_tasks = cases.nested
    if not policy.dag(without_tasks):
        policy.accepted(case, "Its team's `source` in the manifest is `marketing`, and folders below it count too.")
    for case, because in cases.misplaced:
        policy.rejected(case, f"Its team's `source` is `{policy.team(case)['source']}`. {because}", case.dag_id)


@pytest.mark.step(3)
def test_pools_and_queues_belong_to_the_team(policy, cases):
    files = open_files(policy, cases)
    for case in (case for case in cases.allowed if case.file in files):
        ((task_id, settings),), team = case.tasks.items(), policy.team(case)
        pool, queue = settings.get("pool", "default_pool"), settings.get("queue", "default")
        because = (
            f"In it, {a_task(task_id)} uses the pool `{pool}` and the queue `{queue}`. Its team lists the pools "
            f"{team['pools']} and the queues {team['queues']}, and every team may use `default_pool` and `default`."
        )
        task = policy.accepted(case, because).tasks.get(task_id)
        assert task and (task.pool, task.queue) == (pool, queue), (
            f"Expected {a_task(task_id)} of `{case.dag_id}` to keep the pool `{pool}` and the queue `{queue}`, but "
            f"your policy {f'gave it `{task.pool}` and `{task.queue}`' if task else 'removed it'}."
        )
    for offender in (each for each in cases.offenders if each[0].file in files):
        require_rejection(policy, offender, cases.offenders)


@pytest.mark.step(4)
def test_owners_are_filled_in(policy, cases):
    is_fair = all(map(policy.dag, cases.allowed))  # If not, an earlier step says why DAGs are kept out.
    if not (judged := [case for case in cases.ownerless if is_fair or policy.dag(case)]):
        raise Blocked(SHUT_OUT)
    for case in judged:
        dag = policy.accepted(case, "It keeps every rule. A missing owner is to be filled in, and not refused.")
        for task_id, settings in case.tasks.items():
            serialized = dag.tasks[task_id].serialized if task_id in dag.tasks else {}
            owner = (serialized.get("partial_kwargs", {}) | serialized).get("owner", "airflow")
            given, teams = (case.default_args | settings).get("owner", "airflow"), policy.team(case)["owner"]
            subject = f"In `{case.dag_id}`, {a_task(task_id)}"
            if given != "airflow":
                assert owner == given, (
                    f"{subject} has the owner `{given}`{'' if settings else ' from `default_args`'}, but your policy "
                    f'made it `{owner}`. Replace only an owner that is exactly `"airflow"`.'
                )
                continue
            others = [each["owner"] for each in case.tasks.values() if each.get("owner", "airflow") != "airflow"]
            assert owner == teams, (
                f'{subject} has the owner `"airflow"`. Expected it to get its team\'s, `{teams}`, but it has `{owner}`.'
            ) + seen(
                (owner != "airflow", "Take the `owner` of the DAG's own team from the manifest."),
                (task_id in KINDS, "Your policy does fill in that of an ordinary `BashOperator`."),
                (policy.code_has(r"\b(dag\.owner|default_args)"), "The owner that counts is each task's `task.owner`."),
                (
                    policy.code_has(r"not \w+\.owner\b(?! *[=!])|owner (is|==) None"),
                    "An unset owner is not empty: it is that text.",
                ),
                (not policy.code_has(r"\.owner *=[^=]|setattr"), "A policy changes a task only by assigning to it."),
                (others, f"Another task of that DAG has the owner {listed(others)}."),
                (task_id == "plain", "It names no pool and no queue, unlike the task before it, which got an owner."),
            )


@pytest.mark.step(4)
def test_a_filled_in_owner_excuses_nothing(policy, cases):
    for case, _, key, value in cases.ownerless_offenders:
        # Step 3 reports a policy that lets such a task through whatever its owner.
        assert not policy.dag(case) or any(policy.dag(each) for each, *_ in cases.offenders), (
            f"Expected your policy to reject {case}, but it loaded. A task in it uses the forbidden {key} `{value}` "
            "and names no owner. With an owner it is rejected, so filling in the owner must not end the checks."
        )
