import re
from datetime import timedelta
from functools import cache

import pytest

from daglings.checks.authoring import (
    HOME,
    Probe,
    Scenario,
    Script,
    own_output,
    require_order,
    rule_of,
    seen,
    settings_of,
    swallowing,
    task_output,
)

DAG, COUNT, ADD_UP, LOCK_UP = "cafe_closing", "count_orders", "add_up_takings", "lock_up"
ORDERS = "cafe_orders.csv"
RESULTS = {COUNT: "cafe_count.txt", ADD_UP: "cafe_takings.txt"}
LAST_EVENING = {COUNT: "4321", ADD_UP: "98765432"}  # Longer than tonight's, so that writing over a part shows.
LOCKED = "The door is locked"
TOUCHED_BY_LOADING = rf"""
import contextlib, re, runpy, sys, tempfile

result = []

def note_files(event, arguments):
    if event in ("open", "os.remove", "os.rename", "os.utime", "os.system", "subprocess.Popen"):
        result.extend(re.findall(r"cafe_\w+\.(?:csv|txt)", str(arguments)))

sys.addaudithook(note_files)
for folder in (".", tempfile.mkdtemp()):  # With the café's files, and without.
    with contextlib.suppress(Exception), contextlib.chdir(folder):
        runpy.run_path("{HOME}/dags/cafe_closing.py")
"""
MISSING, EMPTY = "was missing", "was empty"
BAD_PRICE, CUT_LINE = "had the line `scone,2x5`", "had the line `scone`, with no price"
ODD_ORDERS = {EMPTY: [], BAD_PRICE: ["latte,350", "scone,2x5", "tea,220"], CUT_LINE: ["latte,350", "scone"]}


def evening(orders, left_by, stand_ins=(), **settings):
    files = {f"work/{RESULTS[task_id]}": f"{LAST_EVENING[task_id]}\n" for task_id in left_by}
    if orders is not None:
        files[f"work/{ORDERS}"] = "".join(f"{order}\n" for order in orders)
    scripts = {f"{DAG}.{task_id}": Script() for task_id in stand_ins}
    return Scenario(latest_midnight=[DAG], files=files, scripts=scripts, collect=["work/*.*"], **settings)


def odd_evening(orders):
    return evening(orders, RESULTS, stand_ins=[LOCK_UP], duration=timedelta(minutes=2))


@pytest.fixture(scope="module")
def evenings(submission):
    draw = submission.draw("orders")
    items, prices = [*draw.words(6), "crème-brûlée", "7up", "Chef's"], draw.numbers(95, 1250, 6, edges=[0])
    menu = [f"{item},{price}" for item, price in zip(items, prices, strict=True)]
    busy = ["latte,350", *draw.mixed(menu, draw.choices(menu, k=draw.randint(1100, 1900))), "cake,305"]
    quiet = ["tea,220", *["flat white,380"] * draw.randint(3, 7)]
    return {
        "busy": submission.play(evening(busy, [ADD_UP], actions=[Probe("touched", TOUCHED_BY_LOADING)])),
        "only counting": submission.play(evening(quiet, [COUNT], stand_ins=[ADD_UP, LOCK_UP])),
        MISSING: submission.play(odd_evening(None)),
    }


@pytest.fixture(scope="module")
def evening_when(submission):
    """Played on demand: what `wc -l` and the starter's function do with odd orders is known."""
    return cache(lambda oddity: submission.play(odd_evening(ODD_ORDERS[oddity])))


def orders_of(trial):
    return trial.scenario.files[f"work/{ORDERS}"].splitlines()


def prices_of(orders):
    return [int(order.split(",")[1]) for order in orders]


def written_by(trial, task_id):
    return trial.outcome.files.get(f"work/{RESULTS[task_id]}", "").strip()


def has_helpers(trial):
    return bool(set(trial.dag(DAG).tasks) - {COUNT, ADD_UP, LOCK_UP})


def was_passed_over(trial, task_id):
    """Another task succeeded and had it skipped, and nothing failed."""
    states = {ti.task_id: ti.state for run in trial.outcome.runs for ti in run.tasks if ti.task_id != LOCK_UP}
    return states.get(task_id) == "skipped" and set(states.values()) == {"success", "skipped"}


def require_no_early_work(trial, task_id):
    trial.task(DAG, task_id)
    file = RESULTS[task_id]
    assert file not in (trial.probe("touched").result or []), (
        f"{file} was touched as soon as Airflow read your file, before any run. Top-level code did that. "
        f"Leave that work to the task `{task_id}`."
    )


def require_number(trial, task_id, expected, *causes):
    task, file = trial.task(DAG, task_id), RESULTS[task_id]
    trial.succeeded(task_id)
    files, written, old = trial.outcome.files, written_by(trial, task_id), LAST_EVENING[task_id]
    elsewhere = [path.removeprefix("work/") for path, text in files.items() if text.strip() == str(expected)]
    others = [path.removeprefix("work/") for path in files if path not in trial.scenario.files]
    is_astray = "bash_command" in task.serialized and not settings_of(task).get("cwd")
    found = f"there is no {file}" if f"work/{file}" not in files else f"{file} still holds last evening's number"
    assert f"work/{file}" in files and written != old, f"`{task_id}` succeeded, but {found}." + seen(
        (elsewhere, f"The number went to {', '.join(elsewhere)}."),
        (is_astray, "Its command ran in a temporary folder, because it has no `cwd`."),
        (task_id == COUNT and RESULTS[ADD_UP] in others, f"It wrote {RESULTS[ADD_UP]}, which is the other task's job."),
        otherwise=trial.evidence(task_id),
    )
    assert written == str(expected), (
        f"With {len(orders_of(trial))} orders, expected {file} to hold just {expected}, but it holds {written[:80]!r}."
    ) + seen(
        (written.startswith(old), "Last evening's number is still in it. Replace the file's text, and do not append."),
        (written.startswith(str(expected)) and written.endswith(old[-1]), "The end of last evening's number is left."),
        (ORDERS in written, "`wc -l FILE` adds the file's name, and `wc -l < FILE` does not."),
        (str(expected) in written.split(), "Write the number, and nothing else."),
        *causes,
        otherwise=trial.evidence(task_id),
    )


def require_no_false_number(trial, oddity, task_id, remark):
    """A file that does not even load on that evening is left to step 3."""
    states = [attempt.state for attempt in trial.outcome.attempts if attempt.task_id == task_id]
    when, written = f"On an evening when {ORDERS} {oddity}, `{task_id}`", written_by(trial, task_id)
    if not {"success", "skipped"}.intersection(states) and not was_passed_over(trial, task_id):
        if states and oddity == EMPTY:
            remark(f"{when} failed. It is better to write 0.")
        return
    ended = f"{when} {'succeeded' if 'success' in states else 'was skipped'}"
    remedy = "Write 0." if oddity == EMPTY else f"Let the task fail, so that it shows. {swallowing(trial)}".strip()
    assert written != LAST_EVENING[task_id], (
        f"{ended}, and {RESULTS[task_id]} still holds last evening's number. {remedy}{trial.evidence(task_id)}"
    )
    assert oddity not in (MISSING, EMPTY) or not written.isdecimal() or not written.strip("0"), (
        f"{ended}, and {RESULTS[task_id]} holds {written[:80]}, although there were no orders.{trial.evidence(task_id)}"
    )
    if oddity == MISSING or (oddity != EMPTY and task_id == ADD_UP):  # A garbled line can still be counted.
        remark(f"{ended}, so nobody would be told. It is safer to let it fail.")


def require_no_false_numbers(evening_when, task_id, remark):
    odd = {oddity: evening_when(oddity) for oddity in ODD_ORDERS}
    for oddity, trial in odd.items():
        require_no_false_number(trial, oddity, task_id, remark)


@pytest.mark.step(1)
def test_counts_the_orders(evenings, evening_when, remark):
    require_no_early_work(evenings["busy"], COUNT)
    alone, busy = evenings["only counting"], evenings["busy"]
    total = str(sum(prices_of(orders_of(busy))))
    # Takings in the wrong file can spoil the count. That is step 2's mistake.
    is_spoilt = written_by(busy, ADD_UP) != total and total in map(str.strip, busy.outcome.files.values())
    for trial in [alone] if is_spoilt else [alone, busy]:
        orders, written = orders_of(trial), written_by(trial, COUNT)
        require_number(
            trial,
            COUNT,
            len(orders),
            (written == str(len(orders) - 1), "That is one too few. The file has no header: each line is an order."),
            (written == str(len(" ".join(orders).split())), 'That is the number of words, and "flat white" has two.'),
            (written == str(len(set(orders))), "That counts equal lines once, but each of them is an order."),
            (written == str(sum(prices_of(orders))), f"That is the takings, which belong in {RESULTS[ADD_UP]}."),
        )
    is_intact = alone.outcome.files.get(f"work/{ORDERS}") == alone.scenario.files[f"work/{ORDERS}"]
    assert is_intact or has_helpers(alone), (  # A helper may file the orders away.
        f"`{COUNT}` changed or removed {ORDERS}, which `{ADD_UP}` needs too. Only read it.{alone.evidence(COUNT)}"
    )
    require_no_false_number(evenings[MISSING], MISSING, COUNT, remark)
    command = str(busy.task(DAG, COUNT).serialized.get("bash_command"))
    if has_helpers(busy) or not re.fullmatch(rf"wc -l *< *{ORDERS} *> *\S+", command):
        require_no_false_numbers(evening_when, COUNT, remark)


@pytest.mark.step(2)
def test_adds_up_the_takings(submission, evenings, evening_when, remark):
    trial = evenings["busy"]
    require_no_early_work(trial, ADD_UP)
    prices, written = prices_of(orders_of(trial)), written_by(trial, ADD_UP)
    require_number(
        trial,
        ADD_UP,
        sum(prices),
        (written == str(sum(prices[1:])), "That leaves out the first order. The file has no header."),
        (written == str(sum(prices[:-1])), "That leaves out the last order."),
        (written == str(sum(prices_of(set(orders_of(trial))))), "That counts equal orders only once."),
        (written in (str(sum(prices) / 100), f"{sum(prices) / 100:.2f}"), "Keep the total in cents."),
    )
    require_no_false_number(evenings[MISSING], MISSING, ADD_UP, remark)
    function = re.search(r"def add_up_prices.*?\n\n", submission.starter, re.DOTALL)[0]
    is_as_given = f"\n\n{function}" in submission.text and trial.code_has(r"python_callable=add_up_prices\s*[,)]")
    if has_helpers(trial) or not is_as_given:
        require_no_false_numbers(evening_when, ADD_UP, remark)


@pytest.mark.step(3)
def test_only_the_task_locks_the_door_and_does_so_last(evenings):
    trial = evenings["busy"]
    rule = trial.task(DAG, LOCK_UP).trigger_rule
    assert LOCKED.lower() not in "\n".join(own_output(trial.loaded())).lower(), (
        f'Just reading your file printed "{LOCKED}", with no run at all. '
        f"That line is still top-level code, or top-level code calls it. Leave it to the task `{LOCK_UP}`."
    )
    require_order(trial, DAG, [COUNT, ADD_UP], LOCK_UP, success=False)
    for task_id in (COUNT, ADD_UP):
        assert LOCKED.lower() not in "\n".join(task_output(trial.succeeded(task_id)[0])).lower(), (
            f'`{task_id}` printed "{LOCKED}", before the work was done. Leave that line to `{LOCK_UP}`.'
        )
    assert trial.attempts(LOCK_UP) or rule == "all_success", (
        f"Both other tasks succeeded, but `{LOCK_UP}` did not run: {rule_of(trial.dag(DAG), LOCK_UP)}."
    )
    trial.printed(LOCK_UP, LOCKED)
    trial.all_succeeded()


@pytest.mark.step(3)
def test_only_tasks_read_the_orders(evenings):
    trial = evenings[MISSING]
    for parse in trial.outcome.parses.values():
        assert not parse.error, trial.explain.crash(
            f"Before the till had left {ORDERS}, loading your file",
            parse,
            "Top-level code needs the orders, and it runs all day long. Read them only inside a task.",
        )
    assert ORDERS not in (evenings["busy"].probe("touched").result or []), (
        f"Just reading your file touched {ORDERS}, with no run at all. Top-level code did that, and it runs all day "
        "long. Leave that file to the tasks."
    )
