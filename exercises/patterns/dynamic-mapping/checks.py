import re
from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import (
    ALL_YEAR,
    WORK,
    Blocked,
    Clear,
    Scenario,
    Script,
    Trigger,
    Write,
    count,
    listed,
    may_hide_errors,
    require_independent_runs,
    require_order,
    require_schedule,
    rule_of,
    seen,
    swallowing,
    task_output,
)

DAG, INBOX = "meter_readings", "work/meter_inbox"
NOW, DAY = datetime(2035, 6, 18, 0, 5, tzinfo=UTC), timedelta(days=1)
ONE, BROKEN, MANY, NONE = range(4)
"""The days that are played. On the second, the first day's file has become unreadable, and is summed again."""
OTHER_FILES = ("notes.txt", "north.csv.tmp", "about_csv", "last_year/south.csv")
TROUBLES = {
    "semicolons.csv": "had semicolons for commas, and so no column `kwh`",
    "placeholder.csv": 'had "N/A" in place of a reading',
    "utf16.csv": "was saved as UTF-16",
    "withdrawn.csv": "was gone by the time its copy ran",
}
GIVEN_BODY = r"""def sum_file\(path, column\):
\s+with Path\(path\)\.open\(newline=..\) as file:
\s+return sum\(int\(row\[column\]\) for row in csv\.DictReader\(file\)\)$"""
LENIENCE = r"^[ \t]*except\b|\bsuppress\(|\.is(digit|numeric)\(|\brow\.get\("


def as_files(districts):
    """A meter can report twice, and the last line has no line end."""
    return {
        f"{INBOX}/{name}.csv": "\n".join(["meter,kwh", *(f"M{index // 2},{kwh}" for index, kwh in enumerate(readings))])
        for name, readings in districts.items()
    }


def play(submission, actions, **more):
    others = {f"{INBOX}/{name}": "meter,kwh\nM1,5\n" for name in OTHER_FILES}
    return submission.play(Scenario(now=NOW, scheduled=False, files=others, actions=actions, **more))


@pytest.fixture(scope="module")
def deliveries(submission):
    """By day. Two districts have the same sum, one has no readings, and the lone one feeds in."""
    draw = submission.draw("readings")
    first, second, third, fourth = draw.words(4)
    readings = [7, 7, 0, -3, 1_234_567, *draw.choices(range(1, 90), k=1100)]
    return {
        ONE: {fourth: [-kwh for kwh in draw.numbers(1, 300, 2)]},
        MANY: {f"st.{first} hills": readings, f"st.{second}": [sum(readings) - 1, 1], f"Ø{third}-2": []},
        NONE: {},
    }


@pytest.fixture(scope="module")
def trials(submission, deliveries):
    """Each day's files arrive after Airflow has read the DAG. In the crowd, no copy of `sum_file` gets to its end."""
    actions, before = [], {}
    for day, districts in deliveries.items():
        files = as_files(districts)
        actions += [
            Write(dict.fromkeys(before) | files, after=day * DAY),
            Trigger(DAG, NOW - day * DAY, after=day * DAY),
        ]
        before = files
    actions += [
        Write(dict.fromkeys(as_files(deliveries[ONE]), "meter,kwh\nM1,0\nM2,error\n"), after=BROKEN * DAY),
        Clear(DAG, ["sum_file"], after=BROKEN * DAY),
    ]
    draw = submission.draw("crowd")
    crowd = {name: [1] for name in draw.words(draw.randint(101, 105))}
    return play(submission, actions, duration=4 * DAY), play(
        submission,
        [Write(as_files(crowd)), Trigger(DAG, NOW)],
        scripts={f"{DAG}.sum_file": Script(seconds=DAY.total_seconds())},
        parallelism=1,
        duration=timedelta(minutes=30),
        previews=[ALL_YEAR],
    )


def run_of(trial, day):
    runs = {(run.run_after - NOW).days: run for run in trial.finished().runs}
    assert day in runs, f"Airflow would not start `{DAG}` by hand. {' '.join(trial.outcome.refusals[:1])}"
    return runs[day]


def tried(trial, day, task_id=None):
    """The last try of each task, or of each copy of that one."""
    attempts = (each for each in trial.finished().attempts if (each.started - NOW).days == day)
    return list({(each.task_id, each.map_index): each for each in attempts if task_id in (None, each.task_id)}.values())


def succeeded(trial, day, task_id, circumstances=""):
    return trial.succeeded_among(tried(trial, day), task_id, circumstances)


def copies(trial, day, task_id="sum_file"):
    return [ti for ti in run_of(trial, day).tasks if ti.task_id == task_id and ti.map_index >= 0]


def require_a_copy_for_each(trial, day, files):
    (listing, *_), made = succeeded(trial, day, "list_files"), len(copies(trial, day))
    found = str([ti.xcoms for ti in run_of(trial, day).tasks if ti.task_id == "list_files"])
    strays = [name for name in OTHER_FILES if name.rpartition("/")[2] in found]
    dotted = day == MANY and made == 1 and "Ø" in found
    if not made and any(each.state != "success" for each in tried(trial, day)):
        succeeded(trial, day, "sum_file")
    assert made == files and not strays, (
        f"With {count(files, 'CSV file')} in the inbox, expected as many copies of `sum_file`, but there were {made}."
        + seen(
            (strays, f"`list_files` also took {listed(strays)}. Take only what ends in `.csv`, in the inbox itself."),
            (
                not made and ".csv" in found,
                "`list_files` found files, but `sum_file` got none of them. Expand it over that task's result.",
            ),
            (
                day == MANY and made == 2 and trial.code_has(r"st_size|getsize"),
                "A file with only a header counts too. Its sum is 0.",
            ),
            (dotted, "`list_files` left out both files with a second dot in their name, as in `st.albans.csv`."),
            (3 <= made < files, f"The list stops at {made}, so the other districts are left out."),
            otherwise=trial.evidence(listing),
        )
    )


def require_total(trial, day, districts):
    files, sums = count(len(districts), "file"), [sum(readings) for readings in districts.values()]
    for attempt in tried(trial, day, "report"):
        assert not (
            attempt.error and len(sums) < 2 and "not iterable" in attempt.error.text and trial.code_has("xcom_pull")
        ), (
            f"With {files}, `report` failed: {attempt.error.text}. `xcom_pull` gives a bare value for one copy, and "
            "`None` for none. Pass the result of `expand` as an argument, which is always a sequence."
        )
    (attempt, *_) = succeeded(trial, day, "report", f"The inbox had {files}. ")
    output = re.sub(r"(?<=\d),(?=\d{3})", "", "\n".join(task_output(attempt)))
    totals = [float(each) for each in re.findall(r"\btotal:?\s+(-?\d+(?:\.\d+)?)\s*kwh", output, re.IGNORECASE)]
    returned = [ti.xcoms.get("return_value") for ti in run_of(trial, day).tasks if ti.task_id == "report"]
    assert sum(sums) in totals, (
        f'With {files}{f", whose sums are {sums}" if sums else ""}, expected "Total: {sum(sums)} kWh" in the log of '
        "`report`, but "
        + (f"its total is {totals[-1]:.12g}." if totals else "no line has that form.")
        + seen(
            (not totals and str(sum(sums)) in str(returned), "It returns the total. Print or log it too."),
            (
                totals and totals[-1] == sum(set(sums)) and trial.code_has(r"\bset\("),
                "Two districts can have the same sum, and a set keeps only one.",
            ),
            (
                totals and sum(sums) < 0 and totals[-1] in (0, -sum(sums)),
                "Where solar panels feed in, a file's sum can be negative, and so can the total. Each counts as it is.",
            ),
            (totals and totals[-1] in sums and sums[1:], "That is the sum of one file. Add up those of all copies."),
            otherwise=trial.evidence(attempt),
        )
    )


def require_no_report(trial):
    rule = trial.task(DAG, "report").trigger_rule
    assert not tried(trial, BROKEN, "report"), (
        "A copy of `sum_file` failed on an unreadable file, but `report` still ran"
        + (
            f": {rule_of(trial.dag(DAG), 'report')}. Choose one that accepts a skip but not a failure."
            if rule not in ("all_success", "none_failed")
            else ": a task between them has a trigger rule that lets a failure through."
        )
    )


@pytest.mark.step(1)
def test_makes_a_copy_for_each_file(trials, deliveries):
    week, crowd = trials
    tasks = week.dag(DAG).tasks
    assert tasks, (
        "The inbox was empty when Airflow read your file, so the DAG has no tasks, and the files that came later were "
        "missed. List them in a task `list_files`, and map `sum_file` over its result."
    )
    week.task(DAG, "list_files")
    is_mapped = week.task(DAG, "sum_file").mapped or copies(week, MANY)  # A mapped task group makes copies too.
    succeeded(week, MANY, "list_files")
    assert is_mapped, "`sum_file` is a single task, not one copy for each file. Do not call it: use `expand`."
    for day in (MANY, ONE):
        require_a_copy_for_each(week, day, len(deliveries[day]))
    require_order(week, DAG, "list_files", "sum_file")
    require_a_copy_for_each(crowd, 0, len(crowd.scenario.actions[0].files))


@pytest.mark.step(1)
def test_each_copy_sums_its_file(trials, deliveries):
    week = trials[0]
    for attempt in tried(week, MANY, "sum_file"):
        missed = attempt.error.text if attempt.error and attempt.error.type == "FileNotFoundError" else INBOX
        assert "meter_inbox" in missed or not any(name in missed for name in deliveries[MANY]), (
            f"`sum_file` looked for {missed.rpartition(': ')[2].replace(f'{WORK}/', '')}, which is not in the tasks' "
            "working folder. Let `list_files` return each path with its folder, as `str(path)` gives it."
        )
    oddities = "Of 3 files, one had a header and no readings, and two had a second dot in their name. "
    attempts = succeeded(week, MANY, "sum_file", oddities)
    found = [ti.xcoms.get("return_value") for ti in copies(week, MANY)]
    expected = [sum(readings) for readings in deliveries[MANY].values()]
    longest = max(deliveries[MANY].values(), key=len)
    assert all(found.count(each) == expected.count(each) for each in expected), (
        f"With 3 files, expected the copies of `sum_file` to return {expected} in any "
        f"order, but they returned {found!r:.200}."
        + seen(
            (found == [None] * 3, "A copy's result is what it returns."),
            (None in found and expected[0] in found, "The sum of no readings is 0."),
            (sum(set(longest)) in found, "Equal readings were counted only once. Each row counts."),
            (sum([*longest[1::2], longest[-1]]) in found, "A meter can report twice. Each row counts."),
            (sum(longest) + 3 in found or sum(longest) + 6 in found, "A reading can be negative, and counts as it is."),
            (sum(longest[1:]) in found, "The first reading is left out."),
            (sum(longest[:-1]) in found, "The last reading is left out. No line end follows it."),
            (sum(longest[:100]) in found or sum(longest[:1000]) in found, "Only the start of a long file was read."),
            otherwise=week.evidence(attempts[0]),
        )
    )
    succeeded(week, ONE, "sum_file")


@pytest.mark.step(1)
def test_keeps_running_each_day(trials, remark):
    crowd = trials[1]
    if crowd.dag(DAG).timetable == "NullTimetable":
        remark(f"`{DAG}` has lost its daily `schedule`, so it runs only when someone starts it.")
    else:
        require_schedule(crowd, DAG, DAY)
    if not crowd.code_has(r"is_?file\(|(not|if) [\w.]+\.is_?dir\(|\bwalk\("):
        remark("A folder whose name ends in `.csv` would get a copy of `sum_file` too. `is_file()` tells them apart.")
    if crowd.code_has(r"glob\(") and not crowd.code_has(r"is_?dir\(|exists\(|iterdir\(|listdir\(|scandir\("):
        remark("If the folder is missing, `glob` finds nothing, and that looks like a quiet day. `iterdir` would fail.")


@pytest.mark.step(2, needs=[1])
def test_reports_the_total(trials, deliveries):
    week = trials[0]
    assert not (week.task(DAG, "report").mapped or copies(week, MANY, "report")), (
        "`report` is mapped, so it runs once for each file and never sees them all. Call it without `expand`."
    )
    require_order(week, DAG, "sum_file", "report", success=False)
    for day in (MANY, ONE):
        require_total(week, day, deliveries[day])


@pytest.mark.step(3, needs=[1])
def test_reports_a_quiet_day(trials):
    week = trials[0]
    if week.task(DAG, "report").mapped:
        raise Blocked("This cannot be judged until `report` is a single task (step 2).")
    assert run_of(week, NONE).states.get("report") != "skipped" or tried(week, NONE, "report"), (
        f'With no files, expected "Total: 0 kWh", but `report` was skipped: {rule_of(week.dag(DAG), "report")}.'
        + seen(
            (
                week.task(DAG, "report").trigger_rule != "none_failed",
                "It needs one that runs it even if everything before it was skipped.",
            ),
            otherwise=" A task that skips, as `@task.short_circuit` does, took it along.",
        )
    )
    require_total(week, NONE, {})
    assert all(each.state in ("success", "skipped") for each in tried(week, NONE)), (
        "With no files, `report` printed its total, but another task failed. A quiet day is no failure."
        + week.evidence(min(tried(week, NONE), key=lambda each: each.state in ("success", "skipped")))
    )


@pytest.mark.step(3, needs=[1])
def test_reports_no_total_that_lacks_a_district(trials, deliveries):
    week = trials[0]
    (readings,) = deliveries[ONE].values()
    for attempt, copy in zip(tried(week, BROKEN, "sum_file"), copies(week, ONE), strict=False):
        found, place = copy.xcoms.get("return_value"), week.code_has(LENIENCE)
        if found == sum(readings):  # It read a copy that an earlier task had put aside.
            return
        assert attempt.state not in ("success", "skipped"), (
            f'When a file had "error" in place of a reading, expected `sum_file` to fail, but it ended in '
            f"`{attempt.state}`, so the total would be too low."
            + seen((place, f"Let the error through:\n  {place}"), otherwise=week.evidence(attempt))
        )
    require_no_report(week)


@pytest.mark.step(3, needs=[1])
def test_hides_no_other_unreadable_file(submission, trials):
    week = trials[0]
    looks_into_files = len(re.findall(r"open\(|\.read_|stat\(|getsize", submission.text))
    if week.code_has(GIVEN_BODY) and looks_into_files == 1 and not may_hide_errors(week):
        return  # The starter's code fails on each of them.
    kwh = submission.draw("troubles").randint(2, 90)
    text = f"meter,kwh\nM1,{kwh}\n"
    files = {
        "sound.csv": text,
        "withdrawn.csv": text,
        "semicolons.csv": text.replace(",", ";"),
        "placeholder.csv": "meter,kwh\nM1,N/A\n",
    }
    trial = play(
        submission,
        [
            Write({f"{INBOX}/{name}": content for name, content in files.items()}),
            Trigger(DAG, NOW),
            Write({f"{INBOX}/withdrawn.csv": None}, after=BROKEN * DAY),
            Clear(DAG, ["sum_file"], after=BROKEN * DAY),
        ],
        binary_files={f"{INBOX}/utf16.csv": text.encode("utf-16")},
        scripts={f"{DAG}.sum_file": Script(states=("success", "own"), returns=kwh)},
        duration=2 * DAY,
    )
    attempts, place = tried(trial, BROKEN, "sum_file"), trial.code_has(LENIENCE)
    results = {copy.map_index: copy.xcoms.get("return_value") for copy in copies(trial, ONE)}
    for attempt in attempts:
        trouble = next((words for name, words in TROUBLES.items() if name in str(attempt.rendered)), "was unreadable")
        assert attempt.state not in ("success", "skipped") or results.get(attempt.map_index) == kwh, (
            f"When a file {trouble}, expected `sum_file` to fail, but it ended in `{attempt.state}`, so the total "
            "would lack that district."
            + seen((place, f"Let the error through:\n  {place}"), otherwise=trial.evidence(attempt))
        )
    assert len(results) > len(files) or not trial.attempts("report"), (
        f"Of {len(files) + 1} CSV files, one had no column `kwh`, one had N/A for a reading and one was saved as "
        f"UTF-16. Only {len(results)} got a copy of `sum_file`, and `report` ran without the rest. "
        "List unreadable files too, so that their copies fail."
    )
    if any(attempt.state != "success" for attempt in attempts):
        require_no_report(trial)


@pytest.mark.step(3, needs=[1])
def test_goes_on_after_a_bad_day(trials):
    require_independent_runs(trials[0], DAG)
