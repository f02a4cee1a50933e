import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from daglings.checks.authoring import (
    Blocked,
    Scenario,
    Timeline,
    Trigger,
    Write,
    count,
    listed,
    own_output,
    own_world,
    require_independent_runs,
    require_order,
    seen,
    swallowing,
    task_output,
)

FEED, SYNC, TASK = "cafe_feed", "cafe_feed_mirror", "sync_files"
BUCKET, MIRROR, STORE = "work/slow_store/", "work/cafe_feed_mirror/", "plugins/slow_store.py"
REFUSED = "slow_store: refused "
OUTAGES = f"""
import builtins


def _unless_down(call):
    def attempt(*arguments, **named):
        outage = Path(BUCKET, "down", call.__name__, *arguments, *named.values())
        if outage.is_file():
            print({REFUSED!r} + call.__name__, outage.read_text())
            raise getattr(builtins, outage.read_text())("The store cannot serve this.")
        return call(*arguments, **named)

    return attempt


read, list_dags = _unless_down(read), _unless_down(list_dags)
"""
ERRORS = ("ConnectionError", "FileNotFoundError", "PermissionError", "TimeoutError")
SMALL_STORE = {"dags/tax.py": "rate = 19\n", "dags/wages.py": "hours = 38\n"}
SYNC_CALLS = ("read/dags/tax.py", "list_dags")
F_TEMPLATE = r"""\bf["'].*\{\{"""
GAP = timedelta(hours=2)
"""Between runs, with room for retries."""
NAMES = ("tax", "kept", "added", "retired", "lost", "stray", "last", "one", "other", "host")


def under(folder, files):
    return {folder + name: text for name, text in files.items()}


def runs_after(*writes, first=0, dag_id=SYNC):
    """A run after each of these changes to files."""
    return [
        action
        for number, files in enumerate(writes, first)
        for action in (Write(files, after=number * GAP), Trigger(dag_id, after=number * GAP))
    ]


def outages(calls, errors):
    """Changes to files, after each of which one call to the store raises one error."""
    return [under(f"{BUCKET}down/", dict.fromkeys(calls) | {call: error}) for error in errors for call in calls]


def named_errors(trial):
    """The first of `ERRORS`, and those that the learner's code may treat differently."""
    return [ERRORS[0], *filter(trial.code_has, ERRORS[1:])]


@pytest.fixture(scope="module")
def data(submission):
    draw = submission.draw("store")
    word = SimpleNamespace(**dict(zip(NAMES, draw.words(len(NAMES)), strict=True)))
    tax, kept, lost, last = (f"dags/{name}.py" for name in (word.tax, word.kept, word.lost, f"old/{word.last}"))
    one, other, windows = f"dags/{word.one}.py", f"dags/{word.other}.py", "dags/from_windows.py"
    long = "pass\n" * 14_000
    # What happens to each file before the second run: its text before, its text after, and how to say so.
    fates = {
        kept: ("days = 7\n", "days = 7\n", "did not change"),
        "dags/finance/sql/Zoë's tax.sql": ("SELECT 'é'\n", "SELECT 'é'\n", "did not change"),
        "dags/__init__.py": ("", "", "is empty, and did not change"),
        "dags/.airflowignore": ("drafts/\n", "drafts/\n", "is a hidden file, and did not change"),
        windows: ("a = 1\r\nb = 2\r\n", "a = 1\r\nb = 2\r\n", "has Windows line ends, and did not change"),
        "dags/long.py": (long, long, f"has {len(long):,} bytes, and did not change"),
        last: ("last = True\n", "last = True\n", "did not change"),
        lost: ("lost = True\n", "lost = True\n", "stayed in the store, but was deleted from the mirror"),
        f"dags/ads/new/{word.added}.py": (None, "new = True\n", "was added to the store, in a new folder"),
        f"dags/ads/{word.kept}.py": (None, "days = 7\n", f"was added with the same checksum as `{kept}`"),
        "dags/ads/__init__.py": (None, "", "was added, and is empty, like `dags/__init__.py`"),
        tax: ("rate = 19\n", "rate = 21\n", "changed in the store, and kept its size"),
        one: ("a = 1\n", "b = 2\n", f"swapped its content with `{other}`"),
        other: ("b = 2\n", "a = 1\n", f"swapped its content with `{one}`"),
        "dags/spaces.py": ("x = 1", "x = 1\n", "changed only by a line break at its end"),
        "dags/emptied.py": ("soon = None\n", "", "was emptied in the store"),
        f"dags/finance/{word.retired}.py": ("retired = True\n", None, "was removed from a subfolder of the store"),
        f"dags/finance/{word.kept}.py": ("days = 9\n", None, f"was removed from the store, while `{kept}` stayed"),
        "dags/old_name.py": ("moved = True\n", None, "was renamed in the store, so its checksum is still listed"),
        "dags/new_name.py": (None, "moved = True\n", "is the new name of `dags/old_name.py`"),
        "dags/finance/sql/old.sql": ("SELECT 0\n", None, "was removed from the store, and is no `.py` file"),
        "dags/finance/.airflowignore": ("*\n", None, "was removed from the store, and is a hidden file"),
        "dags/.old/draft.py": ("draft = 1\n", None, "was removed from the store, and is in a hidden folder"),
        f"dags/{word.kept}.py.bak": ("days = 6\n", None, f"was removed from the store, and starts like `{kept}`"),
        f"dags/{word.kept}": ("days = 5\n", None, f"was removed from the store, and is a part of the name `{kept}`"),
    }
    return SimpleNamespace(
        fates=fates,
        before={name: old for name, (old, _, _) in fates.items() if old is not None},
        after={name: new for name, (_, new, _) in fates.items() if new is not None},
        leftover=f"{tax}.partial",
        strays=sorted({f"{name.rpartition('/')[0]}/drafts/{word.stray}.py" for name in fates} | {"notes.txt"}),
        lost=lost,
        last=last,
        windows=windows,
        host=f"{word.host}.example.org",
        currency=draw.choice(["NOK", "CHF", "JPY", "PLN", "SEK", "CZK"]),
        prices=draw.randint(11, 97),
    )


@pytest.fixture(scope="module")
def play(submission, data):
    def start(store, actions, show=None, has_connection=True):
        connection = {"conn_type": "generic", "host": data.host, "port": 8443, "login": "cafe"}
        files = {STORE: own_world(__file__).files[STORE] + OUTAGES, **store}
        scenario = Scenario(
            scheduled=False,
            duration=actions[-1].after + GAP,
            files=files,
            variables={"cafe_feed_currency": data.currency},
            connections={"cafe_feed_api": connection} if has_connection else {},
            actions=actions,
            collect=[f"{MIRROR}**/*"],
        )
        return submission.play(scenario, show=show)

    return start


@pytest.fixture(scope="module")
def trials(play, data):
    changes = {name: new for name, (old, new, _) in data.fates.items() if new != old}
    damage = {data.lost: None, data.leftover: "rate ="}
    removals = {BUCKET + data.last: None} | under(MIRROR, dict.fromkeys(data.strays, "stray = True\n"))
    emptied = under(BUCKET, dict.fromkeys([*SMALL_STORE, "down/list_dags"])) | under(MIRROR, SMALL_STORE)
    troubles = runs_after(*outages(SYNC_CALLS, ERRORS[:1]), emptied, first=1)
    prices = "green tea,3\n" * (data.prices - 2) + "\nchai,4\n"
    return SimpleNamespace(
        feed=play(
            under(BUCKET, {"prices.csv": prices, **SMALL_STORE}),
            [Trigger(FEED), *troubles],
        ),
        sync=play(
            under(BUCKET, {"prices.csv": "tea,3\n", **data.before}),
            runs_after({}, under(BUCKET, changes) | under(MIRROR, damage), removals),
            Timeline(),
        ),
    )


def require_output(feed, task_id, pattern, expected, given, *causes, run=0):
    """`causes` are patterns over what the task printed, each with its advice."""
    feed.task(FEED, task_id)
    # The mirror's runs share this scenario, and an endless one must not count against this task.
    done = [each for each in feed.outcome.attempts if (each.task_id, each.state) == (task_id, "success")]
    attempt = (done or feed.succeeded(task_id))[run]
    lines = task_output(attempt)
    found = next((line for line in reversed(lines) if re.search(r"(?i)\bprices (to|are)", line)), "")
    assert any(re.search(pattern, line) for line in lines), (
        f'With {given}, expected `{task_id}` to print "{expected}", but it printed '
        + (f'"{found[:200]}".' if found else "no such line.")
        + seen(*((re.search(sign, found), advice) for sign, advice in causes), otherwise=feed.evidence(attempt))
    )


def fetched_by_run(sync):
    """The names that each of the three runs read from the store."""
    sync.task(SYNC, TASK)
    outcome = sync.all_succeeded()
    logs = [
        "\n".join(line for each in outcome.attempts if each.run_id == run.run_id for line in task_output(each))
        for run in outcome.runs
        if run.dag_id == SYNC
    ]
    assert len(logs) == 3, f"The grader started 3 runs of `{SYNC}`, but there were {len(logs)}."
    return [set(re.findall(r"slow_store: fetched (.+?)(?=slow_store: |$)", log, re.MULTILINE)) for log in logs]


def require_outages_to_show(trial):
    for attempt in trial.finished().attempts:
        refusal = re.search(rf"{REFUSED}(read|list_dags) (\w+?Error)", "\n".join(task_output(attempt)))
        assert not refusal or attempt.state not in ("success", "skipped"), (
            f"When a call of `slow_store.{refusal[1]}` raised `{refusal[2]}`, expected `{attempt.task_id}` to fail, "
            f"but it ended in `{attempt.state}`. Nobody would hear that the mirror is wrong."
        ) + seen((swallowing(trial), swallowing(trial)), otherwise=trial.evidence(attempt))


def mirror_of(trial):
    return {name.removeprefix(MIRROR): text for name, text in trial.finished().files.items()}


@pytest.mark.step(1)
def test_parsing_looks_nothing_up(trials):
    kinds = {"GetVariable": "Variable", "GetConnection": "connection"}
    lookups = {f"the {kinds[kind]} `{key}`": None for kind, key in trials.feed.loaded().requests if kind in kinds}
    assert not lookups, (
        f"Expected no lookups while the file is parsed, but it asks for {' and '.join(lookups)}. All code outside a "
        "task's function runs at every parse, also the `with DAG` block, the arguments of tasks and the default values "
        "of parameters."
    )


@pytest.mark.step(1)
def test_tasks_use_the_settings(trials, data, remark):
    feed = trials.feed
    halved = ", and an f-string makes one out of two. Write it without an `f`"
    braces = [
        (r"\{\{", "Airflow fills in a template only in an operator's templated arguments, and not in your own code."),
        (r"\{ ?(var|conn)\.", f"A template needs two pairs of braces{halved if feed.code_has(F_TEMPLATE) else ''}."),
    ]
    require_output(
        feed,
        "publish_prices",
        rf"to {re.escape(data.host)}(?![\w:/])",
        f"... prices to {data.host}",
        f"the host {data.host} in `cafe_feed_api`",
        *braces,
        (r"prices\.example\.com", "That is the lesson's host. Read the connection when the task runs."),
        (re.escape(data.host), "Print the connection's `host`, and nothing more of it."),
    )
    require_output(
        feed,
        "announce",
        rf"Prices are in {data.currency}\b",
        f"Prices are in {data.currency}",
        f"`cafe_feed_currency` set to {data.currency}",
        *braces,
    )
    try:
        require_order(feed, FEED, "publish_prices", "announce")
    except AssertionError:
        remark("`announce` no longer waits for `publish_prices` to succeed, so it may announce unpublished prices.")


@pytest.mark.step(2)
def test_parsing_leaves_the_store_alone(trials, data):
    parse = trials.feed.loaded()
    calls = [line for line in own_output(parse) if line.startswith("slow_store: ")]
    assert not parse.slept, (
        f"Expected the file to parse without waiting, but it spent {count(round(parse.slept), 'second')}."
    ) + seen(
        (
            calls,
            f"Its parse logged {listed(calls)}. Only the body of a task's function waits for the run: the arguments "
            "of a task and the default values of parameters are worked out at every parse.",
        ),
        otherwise=" Something outside the tasks' functions sleeps.",
    )
    require_output(
        trials.feed,
        "publish_prices",
        rf"Published {data.prices} prices",
        f"Published {data.prices} prices",
        f"{data.prices} lines in `prices.csv`, most of them `green tea,3`",
        (rf" {data.prices + 1} prices", "That is one too many. Nothing follows the file's last line break."),
        (rf" {data.prices - 1} prices", "That is one too few. The file has no header, and its blank line counts too."),
        (rf" {data.prices * 2 - 3} prices", "That counts words, and not lines."),
        (rf" {data.prices * 12 - 16} prices", "That counts bytes, and not lines."),
    )


@pytest.mark.step(2)
def test_other_price_lists_are_counted(trials, play):
    feed = trials.feed
    if feed.code_has(r"\.splitlines\(") and not feed.code_has(r"""\\n|Variable\.set|/ *["']prices"""):
        return
    lists = {"tea,3\nmilk,2": "two lines in `prices.csv` and no line break after the last", "": "`prices.csv` emptied"}
    trial = play({}, runs_after(*({f"{BUCKET}prices.csv": text} for text in lists), dag_id=FEED))
    for number, (text, given) in enumerate(lists.items()):
        if number and [run.states.get("publish_prices") for run in trial.finished().runs] != ["success"] * 2:
            return  # Refusing to publish an empty list is sound.
        expected = f"Published {len(text.splitlines())} prices"
        require_output(
            trial,
            "publish_prices",
            expected,
            expected,
            given,
            (
                " 1 prices",
                "That counts line breaks, not lines." if text else "Splitting an empty text gives one piece.",
            ),
            (" 2 prices", "That is the count of the run before. Read the store in every run."),
            run=number,
        )


@pytest.mark.step(2)
def test_the_feed_hides_no_error(trials, play):
    if not (advice := swallowing(trials.feed)):
        return
    errors, store = named_errors(trials.feed), {f"{BUCKET}prices.csv": "tea,3\n"}
    down = play(store, runs_after(*outages(["read/prices.csv"], errors), dag_id=FEED))
    unconnected = play(store, [Trigger(FEED)], has_connection=False)
    cases = [*(f"reading `prices.csv` raised `{error}`" for error in errors), "`cafe_feed_api` did not exist"]
    for case, run in zip(cases, [*down.finished().runs, *unconnected.finished().runs], strict=False):
        assert run.state != "success" or "failed" in run.states.values(), (
            f"When {case}, expected `publish_prices` to fail, but it ended in `{run.states.get('publish_prices')}`. "
            f"Nobody would hear that the prices were not published. {advice}"
        )


@pytest.mark.step(3)
def test_mirror_follows_the_store(trials, data):
    sync = trials.sync
    first, second, third = fetched_by_run(sync)
    mirror, fetched = mirror_of(sync), first | second | third
    store = {name: text.replace("\r\n", "\n") for name, text in data.after.items() if name != data.last}
    misplaced = [name for name in mirror if name not in (*data.fates, *data.strays, data.leftover)]
    assert store.keys() & mirror.keys(), (
        f"Expected the store's {len(store)} files in `cafe_feed_mirror`, under their whole names, but it has "
        f"{listed(misplaced)}."
    ) + seen(
        (misplaced, "Each belongs at `MIRROR / name`."),
        (
            fetched and sync.code_has("not in") and not sync.code_has(r"relative_to.*as_posix|str\(|relpath"),
            "The task fetched them, and deleted them again. The listing's names are text, so no `Path` is among them.",
        ),
        (fetched, "The task did fetch them, so it wrote them elsewhere, or deleted them again."),
        otherwise=f" The task fetched nothing.{sync.evidence(TASK)}",
    )
    for name, text in store.items():
        old, _, fate = data.fates[name]
        story = f"After three runs, expected `{name}` in the mirror"
        cause = f"That file {fate}."
        place = f"It is number {sorted(data.after).index(name) + 1} of the listing's {len(data.after)} names."
        assert name in mirror, f"{story}, but it is not there. {cause if old in (None, text) else place}" + seen(
            (name == data.lost and name not in second, "Judge by the disk, and not by a record of the last run."),
            (name in fetched, "The task did fetch it, so it wrote it elsewhere, or deleted it again."),
            otherwise=" No run fetched it.",
        )
        assert mirror[name] == text, (
            f"{story} to hold {text[:80]!r}, but it holds {mirror[name][:80]!r}. {cause}"
            + seen(
                (mirror[name] == old and name not in second, "No later run fetched it again."),
                (text and mirror[name].endswith(text), "The new bytes were added to the old. Replace them."),
                (mirror[name].startswith(("b'", 'b"')), "That is `str()` of the bytes. Write the bytes themselves."),
            )
        )
    told = {name: f"That file {fate}." for name, (_, new, fate) in data.fates.items() if new is None}
    told[data.last] = "It was removed from the store before the last run, in which there was nothing to fetch."
    told |= dict.fromkeys([data.leftover, *data.strays], "The store never had it: someone put it into the mirror.")
    for name in [*told, *misplaced]:
        assert name not in mirror, f"After three runs, the mirror has `{name}`, which the store does not. " + told.get(
            name, "The task made that file itself, and the mirror must hold only the store's."
        )
    # What is right in the end may have been wrong after an earlier run. A twin could be copied, and need no fetch.
    for run, names, files, had in ("first", first, data.before, {}), ("second", second, data.after, data.before):
        late = [name for name, text in files.items() if name not in names and text not in ("", *had.values())]
        late = [name for name in late if list(files.values()).count(files[name]) == 1]
        assert not late, f"The mirror must be whole after each run, but the {run} one did not fetch {listed(late)}."


@pytest.mark.step(3)
def test_an_outage_is_not_hidden(trials, play):
    feed = trials.feed
    require_independent_runs(feed, SYNC, TASK)
    require_outages_to_show(feed)
    if errors := named_errors(feed)[1:]:
        require_outages_to_show(play(under(BUCKET, SMALL_STORE), runs_after(*outages(SYNC_CALLS, errors))))


@pytest.mark.step(3)
def test_risks_in_production(trials, remark):
    feed = trials.feed
    if not mirror_of(feed):
        remark("When the store listed no files, your task emptied the mirror. One wrong listing would stop every DAG.")
    if feed.dag(SYNC).timetable == "NullTimetable":
        remark(f"`{SYNC}` has no schedule, so the mirror falls behind until someone triggers it.")
    elif feed.dag(SYNC).serialized.get("max_active_runs") != 1:
        remark("Without `max_active_runs=1`, a slow run overlaps the next, and both write to the same files.")
    if feed.code_has(r"""Path\(["']cafe_feed_mirror"""):
        remark("The mirror's path is relative, so on a real worker it depends on the folder in which the task starts.")


@pytest.mark.step(4)
def test_only_changes_are_fetched(trials, data):
    sync = trials.sync
    _, second, third = fetched_by_run(sync)
    unchanged = [name for name, (old, new, _) in data.fates.items() if old == new and name != data.lost]
    if not second - set(unchanged) or not mirror_of(sync).keys() >= set(unchanged) - {data.last}:
        raise Blocked("This cannot be judged until the mirror keeps its files and gets new ones, in step 3.")
    needless = [name for name in unchanged if name in second]
    other_hash = sync.code_has(r"\b(sha\d|sha3_|blake2|crc32)") and not sync.code_has("md5")
    assert not needless, (
        f"Expected the second run to fetch only what was new, changed or missing, but it fetched {len(needless)} of "
        f"the {len(unchanged)} unchanged files too: {listed(needless)}."
    ) + seen(
        (needless == [data.windows], "That one has Windows line ends, which text mode changes. Use its bytes."),
        (needless == ["dags/long.py"], "That is the only long one. Work out the checksum of the whole file."),
        (len(needless) < len(unchanged), f"The first {data.fates[needless[0]][2]}."),
        (other_hash, "The store's checksums are MD5, and another kind of hash never equals them."),
        (
            sync.code_has(r"\.digest\("),
            "`digest()` gives bytes. The store's checksums are text, as from `hexdigest()`.",
        ),
        (sync.code_has(r"rmtree"), "After `rmtree`, no local copy is left to keep."),
        (sync.code_has(r"md5\(.*\bread\((?!\))"), "To work out a checksum of the store's copy, it fetches that copy."),
        (not sync.code_has("md5"), "Compare each local file's MD5 checksum with the one in the listing."),
        (not sync.code_has("hexdigest"), "The store's checksums are text, as from `hexdigest()`."),
        otherwise=f" This is the checksum that it works out:\n  {sync.code_has('hexdigest')}",
    )
    assert not third, f"No file was added or changed before the third run, but it fetched {listed(sorted(third))}."
