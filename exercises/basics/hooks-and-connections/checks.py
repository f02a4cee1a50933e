from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import (
    REFUSED,
    WORK,
    Clear,
    Observe,
    Probe,
    Query,
    Scenario,
    Script,
    Trigger,
    Write,
    changes,
    count,
    listed,
    may_hide_errors,
    refusing,
    rows,
    seen,
    swallowing,
    table,
    timing_out,
)

DAG = "library_members"
NOW, DAY = datetime(2035, 6, 18, 0, 5, tzinfo=UTC), timedelta(days=1)
COLUMNS = "id INTEGER PRIMARY KEY, name TEXT NOT NULL, town TEXT"
MOVED = 5
"""The id of the member whose row the copy comes to refuse."""
SPECIAL_CASES = r"(?i)\b(if|or|assert|while|max|min|sum|next|pop|join)\b|zip\(\*|\w\[-?[01]\]|/ *len\("
LARGE_BATCH = r"(?<!datetime\()\b(?!1_?000\b)([1-9]_?\d{3}|10_?000)\b"
FORGIVING = r"(?i)\b(exists|sqlite_master|test_connection)\b"


def members(draw, number):
    """Awkward values, namesakes, and plain members up to that number. The ids have gaps, and the last a wide one."""
    name, town = (word.title() for word in draw.words(2))
    people = [
        *zip(draw.texts(), draw.texts(), strict=True),
        *[(name, each) for each in (town, town, None, "", "None", "007")],
        ("van der McBerg", "ST  IVES"),
        (f"""{name} "Red" O'Hara""", town),
        (" ".join(draw.words(45)), town),
    ]
    people += [(word.title(), town) for word in draw.words(number - len(people))]
    ids = [*range(0, 2 * len(people) - 2, 2), 2 * len(people) + 21_000]
    return [(key, *person) for key, person in zip(ids, people, strict=True)]


def library(branch, desk, copy, actions):
    phones = [(*member, None if index % 3 else f"555-{index:04}") for index, member in enumerate(desk)]
    return Scenario(
        now=NOW,
        duration=3 * DAY,
        scheduled=False,
        limits=replace(Scenario().limits, cpu_seconds=40, total_cpu_seconds=90),  # Some copy row by row.
        databases={
            f"{branch}_desk": table("members", f"{COLUMNS}, phone TEXT", phones),
            f"{branch}_reports": table("members", COLUMNS, copy),
        },
        connections={
            f"library_{side}": {"conn_type": "sqlite", "host": f"{WORK}/{branch}_{side}.db"}
            for side in ("desk", "reports")
        },
        queries={
            "last copy": Query("SELECT id, name, town FROM members", f"{branch}_reports"),
            "columns": Query("SELECT name FROM pragma_table_info('members')", f"{branch}_reports"),
        },
        actions=[
            Observe("desk", Query("SELECT * FROM members", f"{branch}_desk")),
            Trigger(DAG, NOW),
            Observe("desk afterwards", Query("SELECT * FROM members", f"{branch}_desk"), after=DAY),
            Observe("copy", Query("SELECT id, name, town FROM members", f"{branch}_reports"), after=DAY),
            *actions,
        ],
    )


@pytest.fixture(scope="module")
def nights(submission):
    """One has an empty copy. The other's is out of date; next it refuses a row, and then its desk is gone."""
    draw = submission.draw("members")
    north, south, name, town, other = draw.words(5)
    crowd, known = members(draw, draw.randint(1010, 1040)), members(draw, draw.randint(16, 22))
    then_and_now = [
        ((name, other), (name, town)),
        ((other, town), (name, town)),
        ((name, None), (name, town)),
        ((name, town), (name, None)),
        ((name, ""), (name, None)),
        ((name, town), (name, "")),
        ((name, town), (name.title(), town)),
        ((name, f"{town} "), (name, town)),
    ]
    old = [(MOVED + 2 * index, *then) for index, (then, _) in enumerate(then_and_now)]
    new = [(MOVED + 2 * index, *now) for index, (_, now) in enumerate(then_and_now)]
    newcomers = [(1, "Scarlett O'Hara", None), (100, other, town)]
    refusal = f"UPDATE members SET town = '{other}' WHERE id = {MOVED};" + "".join(
        refusing(change, "members", f"NEW.id = {MOVED}") for change in ("INSERT", "UPDATE")
    )
    code = f"import sqlite3\nsqlite3.connect('{WORK}/{south}_reports.db').executescript({refusal!r})"
    troubles = [
        Probe("refusal", code, after=DAY),
        Trigger(DAG, NOW + DAY, after=DAY),
        Write({f"work/{south}_desk.db": None}, after=2 * DAY),
        Clear(DAG, ["count_members"], f"manual__{NOW.isoformat()}", downstream=False, after=2 * DAY),
    ]
    later = library(south, known + new + newcomers, known + old, troubles)
    return submission.play(library(north, crowd, [], [])), submission.play(later)


@pytest.fixture(scope="module")
def empty_nights(submission, nights):
    """A desk without members, if the code may treat that differently."""
    return [submission.play(library("new", [], [], []))] if nights[0].code_has(SPECIAL_CASES) else []


def tried(night, day):
    """Each task's last try on that day."""
    return {each.task_id: each for each in night.finished().attempts if (each.started - NOW).days == day}


def succeeded(night, task_id, day=0):
    return night.succeeded_among(tried(night, day).values(), task_id)[0]


def has_a_failure(night, day):
    return any(each.state not in ("success", "skipped") for each in tried(night, day).values())


def why_changed(member, copied):
    value, found = next(pair for pair in zip(member[1:], copied[1:], strict=True) if pair[0] != pair[1])
    return seen(
        (member[1:] == copied[:0:-1], "Name and town are swapped. Name the columns in the same order on both sides."),
        (value is None, "A missing town must stay `NULL`, which is `None` in Python."),
        (found is None and value == "", "An empty text is not `NULL`. Pass it on as it is."),
        (str(value).split() == str(found).split(), "Its spaces were changed. Pass values on as they are."),
        (str(value).lower() == str(found).lower(), "Its letter case was changed. Pass values on as they are."),
        (found and str(value).startswith(str(found)), "It was cut short. Pass values on as they are."),
        otherwise=" Values must arrive exactly as they are.",
    )


def require_exact_copy(night):
    night.task(DAG, "copy_members")
    attempt = succeeded(night, "copy_members")
    assert rows(night, "desk afterwards") == rows(night, "desk"), (
        "The run changed the desk's own table. Only read from `library_desk`, and write to `library_reports`."
    )
    columns = changes(night, "columns")
    assert not columns.added + columns.gone, (
        f"The copy's table should keep the columns `id`, `name` and `town`, but it has "
        f"{listed(column.name for column in columns.after) or 'none'}."
    )
    desk, found = {member.id: member[:3] for member in rows(night, "desk")}, rows(night, "copy")
    copy, old = ({row.id: tuple(row) for row in each} for each in (found, changes(night, "last copy").before))
    missing = [member for key, member in desk.items() if key not in copy]
    names = [member[1] for member in desk.values()]
    assert not missing and len(found) == len(desk), (
        f"The desk has {len(desk):,} members, but afterwards `library_reports` has {len(found):,}."
        + (f" It lacks {count(len(missing), 'id')}, such as that of {missing[0]!r:.120}." if missing else "")
        + seen(
            (len(found) == len(desk), "The rows got new ids. Copy each member's `id` too."),
            (not missing, "Each member should be there once."),
            (swallowing(night), swallowing(night)),
            (
                copy == old and night.code_has(r"get_conn\(|\.connect\(") and not night.code_has(r"commit\("),
                "What is written through a connection of your own is lost unless you commit it.",
            ),
            (copy == old, f"The copy is as it was before.{night.evidence(attempt)}"),
            (
                [key for key, _, _ in missing] == [max(desk)],
                f"That is the last member, whose id comes after a wide gap.{night.evidence(attempt)}",
            ),
            (all(not town for _, _, town in missing), "Members without a town are left out."),
            (all(names.count(name) > 1 for _, name, _ in missing), "Members can share a name. Only `id` is unique."),
            (old and all(key < max(old) for key, _, _ in missing), "A new member's id need not be the highest."),
            (list(copy) == list(desk)[: len(copy)], f"Only the first {len(copy):,} arrived."),
            otherwise=night.evidence(attempt),
        )
    )
    wrong = [(member, copy[key]) for key, member in desk.items() if copy[key] != member]
    stale = [(member, copied) for member, copied in wrong if copied == old.get(member[0])]
    for member, copied in stale or wrong:
        of_nulls = all(None in (now[2], then[2]) for now, then in stale)
        assert copied == member, f"The desk has {member!r:.320}, but the copy has {copied!r:.320}." + seen(
            (stale and of_nulls, "That row is out of date: a change to or from `NULL` was missed."),
            (stale and swallowing(night), f"That row is out of date. {swallowing(night)}"),
            (stale, "That row is out of date: it is still as an earlier run left it."),
            otherwise=why_changed(member, copied),
        )


@pytest.mark.step(1)
def test_counts_the_members(nights):
    first, later = nights
    first.task(DAG, "count_members")
    # A count that waits for the copy does not run once the copy is refused.
    for night, day in [(first, 0), (later, 1)] if "count_members" in tried(later, 1) else [(first, 0)]:
        attempt, desk = succeeded(night, "count_members", day), rows(night, "desk")
        asked = {key for request, key in attempt.requests if request == "GetConnection"}
        assert asked != {"library_reports"}, (
            "`count_members` asks `library_reports`, which may be out of date. Count the members of `library_desk`."
        )
        task = next(ti for ti in night.outcome.runs[day].tasks if ti.task_id == "count_members")
        found = task.xcoms.get("return_value")
        assert not isinstance(found, dict | list), (
            f"Expected `count_members` to return the number {len(desk)}, but it returned a row or a list. "
            "Take the number out of it."
        )
        assert found == len(desk), (
            f"The desk has {len(desk)} members, but `count_members` returned {found!r:.80}."
            + seen(
                (found is None and not night.code_has(r"\breturn\b"), "A task's result is what it `return`s."),
                (found == str(len(desk)), "That is a text. Return the number."),
                (found == len({each.name for each in desk}), "That counts distinct names, but members can share one."),
                (found == max(each.id for each in desk), "That is the highest id, but ids have gaps. Count the rows."),
                *(
                    (
                        found == sum(getattr(each, column) is not None for each in desk),
                        f"That leaves out those whose `{column}` is `NULL`. Count the rows.",
                    )
                    for column in ("town", "phone")
                ),
                otherwise=night.evidence(attempt),
            )
        )


@pytest.mark.step(1)
def test_counts_an_empty_desk(empty_nights):
    for night in empty_nights:
        if "count_members" not in tried(night, 0):  # It waits for the copy, which step 2 judges.
            return
        attempt = night.succeeded_among(tried(night, 0).values(), "count_members", "The desk had no members yet.")[0]
        found = night.returned("count_members")[0]
        assert found == 0, (
            f"When the desk had no members yet, expected `count_members` to return 0, but it returned {found!r:.80}."
            + night.evidence(attempt)
        )


@pytest.mark.step(1)
def test_makes_up_no_count(nights):
    later = nights[1]
    if (attempt := tried(later, 2).get("count_members")) and attempt.state in ("success", "skipped"):
        task = next(ti for ti in later.outcome.runs[0].tasks if ti.task_id == "count_members")
        found = task.xcoms.get("return_value")
        assert found == len(rows(later, "desk")), (  # An earlier task may have read the desk for it.
            f"When the desk's database was gone, expected `count_members` to fail, but it returned {found!r:.80}."
            + seen((swallowing(later), swallowing(later)), otherwise=later.evidence(attempt))
        )


@pytest.mark.step(1)
def test_looks_up_no_connection_while_loading(nights):
    looked_up = [key for request, key in nights[0].loaded().requests if request == "GetConnection"]
    assert not looked_up, (
        f"Just reading your file looked up the connection `{looked_up[0]}`, and Airflow reads it all day long. "
        "Get the hook inside the task."
    )


@pytest.mark.step(2)
def test_copies_every_member(nights):
    require_exact_copy(nights[0])


@pytest.mark.step(2)
def test_copies_a_desk_of_any_size(submission, nights, empty_nights):
    for night in empty_nights:
        attempt = tried(night, 0).get("copy_members")
        if attempt and attempt.state != "skipped":
            night.succeeded_among([attempt], "copy_members", "The desk had no members yet, which is no error.")
    if nights[0].code_has(LARGE_BATCH):
        city = submission.play(library("city", members(submission.draw("city"), 10_020), [], []))
        if not city.outcome.limit:  # Row by row, so many take longer than the grader waits.
            require_exact_copy(city)


@pytest.mark.step(3, needs=[2])
def test_brings_an_old_copy_up_to_date(nights):
    require_exact_copy(nights[1])


@pytest.mark.step(3, needs=[2])
def test_fails_if_a_row_cannot_be_written(nights, remark):
    later = nights[1]
    attempts, copy = tried(later, 1), rows(later, "last copy")
    if place := later.code_has(r"(?i)\bOR\s+IGNORE\b"):
        remark(f"If the copy ever gets a constraint, this drops each member who breaks it, with no error:\n  {place}")
    if has_a_failure(later, 1):
        if len(copy) < len(rows(later, "copy")):
            remark("When a write fails, your task leaves the copy without rows that it had: it deletes them first.")
        return
    was_refused = any(REFUSED in line.text for each in attempts.values() for line in each.log)
    assert sorted(copy) == sorted(rows(later, "copy")), (  # A table that is made anew refuses nothing.
        f"On a night when nobody had joined, member {MOVED} had moved, and the database was set to refuse that row. "
        "Expected `copy_members` to fail, but it did not, and the copy is wrong."
        + seen(
            (swallowing(later), swallowing(later)),
            (not was_refused, "It never tried to write the row. A copy with as many rows can still be out of date."),
            otherwise=later.evidence("copy_members"),
        )
    )


@pytest.mark.step(3, needs=[2])
def test_hides_no_other_error(submission, nights):
    if not (may_hide_errors(nights[0]) or nights[0].code_has(FORGIVING)):
        return
    desk = members(submission.draw("outages"), 16)
    outages = [
        Write({"work/west_desk.db": "This is no database."}, after=DAY),
        Trigger(DAG, NOW + DAY, after=DAY),
        Write({"work/west_desk.db": None}, after=2 * DAY),
        Trigger(DAG, NOW + 2 * DAY, after=2 * DAY),
    ]
    scenario = library("west", desk, [], outages)
    scenario.databases["west_reports"] += timing_out("INSERT", "members")
    night = submission.play(replace(scenario, scripts={f"{DAG}.count_members": Script(returns=len(desk))}))
    for day, circumstances in enumerate(
        (
            "writing to `library_reports` raised an `OperationalError`",
            "the desk's database was damaged, and could not be read",
            "the desk's database was gone",
        )
    ):
        is_made_anew = day == 0 and len(rows(night, "copy")) == len(desk)
        assert has_a_failure(night, day) or is_made_anew, (
            f"When {circumstances}, expected `copy_members` to fail, but it did not, so nobody would be told."
            + seen((swallowing(night), swallowing(night)), otherwise=night.evidence("copy_members"))
        )
    scenario = library("east", desk, [], [])
    scenario.databases["east_reports"] += refusing("INSERT", "members", "NEW.id = 4")
    night = submission.play(scenario)
    assert has_a_failure(night, 0) or len(rows(night, "copy")) == len(desk), (
        "When a constraint refused a new member, expected `copy_members` to fail, but it did not, and the copy lacks "
        "that member." + seen((swallowing(night), swallowing(night)), otherwise=night.evidence("copy_members"))
    )
