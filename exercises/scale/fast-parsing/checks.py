from datetime import timedelta

import pytest

from daglings.checks.authoring import Blocked, Scenario, Timeline, Trigger, Write, count, listed, own_output, own_world

FEED, SYNC, MIRROR = "cafe_feed", "cafe_feed_mirror", "work/cafe_feed_mirror/"
STORE, FETCHED = "plugins/slow_store.py", "slow_store: fetched "
BEFORE = {
    "dags/stock.py": "days = 7\n",
    "dags/finance/tax.py": "rate = 19\n",
    "dags/finance/stock.py": "retired = True\n",
    "dags/finance/sql/tax.sql": "SELECT 1\n",
}
CHANGES = {"dags/finance/tax.py": "rate = 21\n", "dags/finance/stock.py": None, "dags/ads/clicks.py": "new = True\n"}
LATER = timedelta(seconds=45)


def in_store(files):
    return {f"work/slow_store/{name}": text for name, text in files.items()}


@pytest.fixture(scope="module")
def trials(submission):
    airflow = {
        "scheduled": False,
        "files": {STORE: own_world(__file__).files[STORE], **in_store({"prices.csv": "tea,3\n" * 37, **BEFORE})},
        "variables": {"cafe_feed_currency": "NOK"},
        "connections": {"cafe_feed_api": {"conn_type": "generic", "host": "feed.example.org"}},
    }
    twice = [Trigger(SYNC), Write(in_store(CHANGES), after=LATER), Trigger(SYNC, after=LATER)]
    return (
        submission.play(Scenario(**airflow, actions=[Trigger(FEED)])),
        submission.play(Scenario(**airflow, actions=twice, collect=[f"{MIRROR}**/*"]), show=Timeline()),
    )


def require_output(feed, task_id, expected, given, advice):
    feed.task(FEED, task_id)
    output = [line for line in own_output(feed.succeeded(task_id)[0]) if not line.startswith("Running command")]
    found = next((f'"{line}"' for line in reversed(output) if "prices " in line.lower()), "no such line")
    assert any(expected in line for line in output), (
        f'With {given}, expected `{task_id}` to print "{expected}", but it printed {found}. {advice}'
    )


@pytest.mark.step(1)
def test_parsing_looks_nothing_up(trials):
    feed, _ = trials
    kinds = {"GetVariable": "Variable", "GetConnection": "connection"}
    lookups = {f"the {kinds[kind]} `{key}`": None for kind, key in feed.loaded().requests if kind in kinds}
    assert not lookups, (
        f"Expected no lookups while the file is parsed, but it asks for {' and '.join(lookups)}. The `with DAG` block "
        "and the arguments of tasks run at every parse too. Look it up inside a task's function, or in a template."
    )


@pytest.mark.step(1)
def test_tasks_use_the_settings(trials):
    feed, _ = trials
    advice = "Read the host from the connection, inside the task."
    require_output(feed, "publish_prices", "to feed.example.org", "another host in `cafe_feed_api`", advice)
    advice = "Take it from a template with two pairs of braces, in a string without an `f`."
    require_output(feed, "announce", "Prices are in NOK", "`cafe_feed_currency` set to NOK", advice)


@pytest.mark.step(2)
def test_parsing_leaves_the_store_alone(trials):
    feed, _ = trials
    waited = feed.loaded().slept
    assert not waited, (
        f"Expected the file to parse without waiting, but it spent {count(round(waited), 'second')} on `slow_store`. "
        "Call the store only inside a task's function: even the arguments of a task are worked out at every parse."
    )
    advice = "Read the file from the store, inside the task."
    require_output(feed, "publish_prices", "Published 37 prices", "37 lines in `prices.csv`", advice)


@pytest.mark.step(3)
def test_mirror_follows_the_store(trials):
    _, sync = trials
    sync.task(SYNC, "sync_files")
    sync.succeeded("sync_files")
    mirror = {name.removeprefix(MIRROR): text for name, text in sync.finished().files.items()}
    store = {name: text for name, text in (BEFORE | CHANGES).items() if text}
    assert store.keys() <= mirror.keys(), (
        f"After two runs, expected the store's {len(store)} files in `cafe_feed_mirror`, but it lacks "
        f"{listed(sorted(store.keys() - mirror.keys()))}, and has {listed(mirror)}. Write each file that `list_dags` "
        "names to `MIRROR / name`, and delete only the others."
    )
    for name, text in store.items():
        assert mirror[name] == text, (
            f"After the second run the store's `{name}` holds {text!r}, but the mirror's holds {mirror[name]!r}. "
            "Write the bytes as they are, and fetch a file again when it has changed, even if you already have one."
        )
    assert mirror == store, (
        f"After the second run, the mirror has {listed(sorted(mirror.keys() - store.keys()))}, which the store does "
        "not. Delete each local file, at any depth, whose whole name is not in the listing."
    )


@pytest.mark.step(4)
def test_only_changes_are_fetched(trials):
    _, sync = trials
    sync.task(SYNC, "sync_files")
    output = "\n".join(own_output(sync.succeeded("sync_files")[-1]))
    fetched = {name for name in BEFORE | CHANGES if FETCHED + name in output}
    if not all(name in fetched for name, text in CHANGES.items() if text):
        raise Blocked("This cannot be judged until the second run fetches new and changed files, in step 3.")
    needless = sorted(fetched - set(CHANGES))
    assert not needless, (
        f"Between the runs, 1 file was added and 1 changed, but the second run fetched {len(fetched)}, among "
        f"them the unchanged {listed(needless)}. Before you fetch a file, compare the `hexdigest()` of the local "
        "copy with the checksum in the listing."
    )
