import re
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

import pytest

from daglings.checks.authoring import (
    ALL_YEAR,
    Backfill,
    Observe,
    Probe,
    Query,
    Scenario,
    Timeline,
    changes,
    count,
    listed,
    may_hide_errors,
    require_failure,
    require_schedule,
    row_difference,
    rows,
    schedule_evidence,
    seen,
    swallowing,
    table,
    timing_out,
)

DAG, TASK, DAY = "cinema_takings", "load_takings", timedelta(days=1)
COLUMNS = "day TEXT, film TEXT, cents INTEGER"
QUERIES = {name: Query(f"SELECT day, film, cents FROM {name}", "cinema_sales") for name in ("daily_takings", "tickets")}
PASTED = re.compile(r'near "(?:s|Own)": syntax error')
CLOCK = "That comes from the clock, which says the same in every run of a backfill. Use the run's logical date."
REFUND = """
import sqlite3
with sqlite3.connect("cinema_sales.db") as database:
    database.execute("DELETE FROM tickets WHERE day = '{:%F}' AND film = 'Nosferatu'")
"""


@pytest.fixture(scope="module")
def cinema(submission):
    """The days that are loaded, the tickets, and the takings of earlier loads."""
    draw = submission.draw("cinema")
    new = draw.day("summer", month_end=True)
    oldest = new.replace(day=draw.randint(2, 5))
    failing, empty = (new.replace(day=day) for day in sorted(draw.sample(range(22, 27), 2)))
    exchanged = new.replace(day=draw.randint(8, 12))
    doubled, today = empty - 5 * DAY, new + draw.randint(3, 6) * DAY
    # A load that commits in batches has made its first commit when it reaches the refused row.
    tickets = [(f"{failing:%F}", f"Cartoon {number}", 300) for number in range(1100)]
    for day in (oldest, exchanged, doubled, failing, new - DAY, new, new + DAY, today - DAY, today):
        price = draw.randint(701, 1299)
        sold = [("Faust", 0), *[("Metropolis", price)] * 2, ("Metropolis", 450), ("Nosferatu", draw.randint(701, 1299))]
        sold += [(title, draw.randint(701, 1299)) for title in ('One\'s "Own" Way, 100%?', "Zoë :day", "metropolis")]
        tickets += [(f"{day:%F}", *ticket) for ticket in sold]
    # More tickets, and more films, than a batch of a round size holds.
    tickets += [(f"{new:%F}", f"Short film {number % 110}", 300) for number in range(1100)]
    loaded = (oldest - 200 * DAY, oldest - DAY, empty, failing, new - DAY, new + DAY, today - DAY)
    takings = [(f"{day:%F}", film, draw.randint(4000, 9000)) for day in loaded for film in ("Metropolis", "Sunrise")]
    days = {"new": new, "oldest": oldest, "doubled": doubled, "empty": empty, "failing": failing, "today": today}
    moved = {"Metropolis": -450, "Nosferatu": 450}
    takings += [(day, film, cents + moved.get(film, 0)) for day, film, cents in sales(tickets, exchanged)]
    return SimpleNamespace(**days, exchanged=exchanged, tickets=tickets, takings=takings + sales(tickets, doubled) * 2)


@pytest.fixture(scope="module")
def play(submission, cinema):
    def start_loads(side, today, tickets, takings, *loads, before_second=(), damage="", span=0 * DAY, **settings):
        actions = []
        for number, day in enumerate(loads):
            # A range of one moment has at most one run, however often the learner's schedule is due.
            start = number * timedelta(minutes=3)
            actions += [*before_second] * (number == 1)
            actions.append(Backfill(DAG, day, day + span, reprocess="completed", after=start))
            actions.append(Observe(f"load {number}", QUERIES["daily_takings"], after=start + timedelta(minutes=2)))
        refusal = f"CHECK (day <> '{cinema.failing:%F}' OR film <> 'Nosferatu')"
        database = table("tickets", COLUMNS, tickets) + table("daily_takings", f"{COLUMNS}, {refusal}", takings)
        scenario = Scenario(
            now=today + submission.draw("clock").afternoon(),
            environment=submission.draw("machine").machine(side),
            duration=timedelta(minutes=13),
            scheduled=False,
            databases={"cinema_sales": database + damage},
            actions=actions,
            queries=QUERIES,
            **settings,
        )
        return submission.play(scenario, show=Timeline())

    return start_loads


@pytest.fixture(scope="module")
def started(play, cinema):
    refund = Probe("refund", REFUND.format(cinema.new), after=timedelta(minutes=2, seconds=30))
    # The total is right, but one film's share is not. One row is there twice, and one film has no tickets left.
    day, sums = f"{cinema.oldest:%F}", {film: cents for _, film, cents in sales(cinema.tickets, cinema.oldest)}
    stale = [(day, film, cents - 800 * (film == "Metropolis")) for film, cents in sums.items()]
    stale += [(day, "Faust", 0), (day, "Sunrise", 800)]
    # The archived day is last: a task may fail on it, and its retries would hold up the next backfill.
    days = cinema.new, cinema.new, cinema.exchanged, cinema.oldest - DAY
    # Years later, and with nothing sold since the empty day: only the oldest ticket tells what is archived.
    later, early = cinema.today + 800 * DAY, [each for each in cinema.tickets if each[0] < f"{cinema.empty:%F}"]
    return (
        play("west", cinema.today, cinema.tickets, cinema.takings, *days, before_second=[refund], previews=[ALL_YEAR]),
        play("east", later, early, cinema.takings + stale, cinema.oldest, cinema.empty, cinema.doubled, cinema.failing),
    )


def on(day, found):
    return [tuple(row) for row in found if row[0] == f"{day:%F}"]


def sales(tickets, day):
    sums = Counter()
    for _, film, cents in on(day, tickets):
        sums[film] += cents
    return [(f"{day:%F}", film, cents) for film, cents in sums.items()]


def load(trial, number):
    """What that backfill of the scenario did. It covered its day, and changed no other."""
    trial.task(DAG, TASK)
    backfill = [action for action in trial.scenario.actions if isinstance(action, Backfill)][number]
    day, start, outcome = backfill.first, trial.scenario.now + backfill.after, trial.finished()
    run = next((run for run in outcome.runs if run.interval == (day, day + DAY)), None)
    assert run, (
        f"Expected the backfill of {day:%F} to make a run that covers that day, but it made none. "
        f"{' '.join(outcome.refusals[:1])}{schedule_evidence(trial.dag(DAG))}"
    )
    tries = [
        each
        for each in outcome.attempts
        if each.run_id == run.run_id and start <= each.started < start + timedelta(minutes=2)
    ]
    before = rows(trial, f"load {number - 1}") if number else changes(trial, "daily_takings").before
    after = rows(trial, f"load {number}")
    own = next((each for each in reversed(tries) if each.task_id == TASK), None)
    evidence = trial.evidence(own or TASK)

    others_before, others = (Counter(row for row in found if row.day != f"{day:%F}") for found in (before, after))
    days = sorted({str(row.day) for row in others - others_before})
    zone = trial.scenario.environment["TZ"]
    is_local = trial.code_has(r"astimezone\(\)|fromtimestamp|local")
    assert not days, f"The backfill was for {day:%F}, but it wrote rows whose `day` is {listed(days, 3)}." + seen(
        (len(days) > 3, "Limit the insert to the run's own day."),
        (days[0] >= f"{trial.scenario.now - 2 * DAY:%F}" and trial.code_has(r"today\(|now\(|'now'"), CLOCK),
        (is_local, f"This machine is in {zone}, and the days are in UTC:\n  {is_local}"),
        (days == [f"{day - DAY:%F}"], "That is the day before. The logical date is already the day to load."),
        (days == [f"{day + DAY:%F}"], "That is the day after, on which the run's data interval ends."),
        otherwise=evidence,
    )
    days = sorted({row.day for row in others_before - others})
    assert not days, (
        f"The backfill of {day:%F} removed the takings of other days, such as {days[0]}. "
        "Limit the delete to the run's own day."
    )
    return SimpleNamespace(
        day=day,
        before=on(day, before),
        after=on(day, after),
        failure=next((each for each in reversed(tries) if each.state not in ("success", "skipped")), None),
        own=own,
        evidence=evidence,
    )


def require_no_crash(trial, done, circumstances):
    if done.failure and done.failure.error:
        is_pasted = any(PASTED.search(error.text) for error in done.failure.error.chain())
        advice = "A film's title has a quote in it, which broke the SQL. Pass values as parameters, not as SQL text."
        circumstances += ", a month's last day" * ("day is out of range" in done.failure.error.text)
        subject = f"{circumstances}, `{done.failure.task_id}`"
        raise AssertionError(trial.explain.crash(subject, done.failure, advice if is_pasted else None))
    if done.failure:
        trial.succeeded(TASK)


@pytest.mark.step(1)
def test_keeps_the_schedule(started):
    require_schedule(started[0], DAG, "0 0 * * *", catchup=None)
    dag = started[0].dag(DAG)
    assert all(tick.interval == (tick.run_after - DAY, tick.run_after) for tick in dag.previews[0]), (
        "Expected the nightly run to be for the day that has just ended. Keep the starter's `schedule`."
        f"{schedule_evidence(dag)}"
    )


@pytest.mark.step(1)
def test_each_run_loads_its_own_day(started, cinema):
    trial, done = started[0], load(started[0], 0)
    require_no_crash(trial, done, f"In the backfill of {done.day:%F}")
    expected = sales(cinema.tickets, done.day)
    missing, limit = set(expected) - set(done.after), trial.code_has(r"\bLIMIT\b|fetchmany")
    if not (attempt := done.own):
        raise trial.explain.task_failure(TASK, trial.outcome)
    assert not (difference := row_difference(done.after, expected)), (
        f"After the backfill of {done.day:%F}, `daily_takings` {difference}."
        + seen(
            (not done.after and attempt.state == "skipped", "The task skipped itself."),
            (
                not done.after and not any(attempt.rendered.values()) and trial.code_has(r"\{\{"),
                "Templates do not work inside a function: it gets the run's values through its parameters.",
            ),
            (
                not done.after and trial.code_has(r"get_conn\(") and not trial.code_has(r"commit|with .*conn"),
                "Nothing commits your connection's changes, so they were rolled back.",
            ),
            (missing and all(row[2] == 0 for row in missing), "A film with only free tickets has its row too."),
            (
                not done.after
                and re.search(
                    rf"{done.day:%F}[ T]00:00|{done.day:%Y%m%d}|{done.day:%Y}-{done.day.month}-", done.evidence
                ),
                f"`day` is text, and matches only `{done.day:%F}` itself, with no time." + done.evidence,
            ),
            (
                done.after and limit,
                f"The day has {len(on(done.day, cinema.tickets))} tickets for {len(expected)} films, and this takes "
                f"only some:\n  {limit}",
            ),
            (not done.after, "That day has no rows at all." + done.evidence),
            otherwise=" Each film that sold tickets needs one row, with the sum of all of them." + done.evidence,
        )
    )
    tickets = changes(trial, "tickets")
    gone = [row for row in tickets.gone if (row.day, row.film) != (f"{done.day:%F}", "Nosferatu")]
    assert not gone + tickets.added, (
        f"The load changed {count(len(gone or tickets.added), 'row')} of `tickets`, so those days cannot be loaded "
        "again. Only read that table."
    )
    assert attempt.state == "success", f"The takings are right, but `{TASK}` ended in `{attempt.state}`."


def require_replaced(trial, done, tickets, circumstances):
    require_no_crash(trial, done, circumstances)
    expected = sales(tickets, done.day)
    films = {film for _, film, _ in expected}
    is_doubled = expected and not row_difference(done.after, done.before + expected)
    delete = trial.code_has(r"(?i)\bDELETE FROM\b")
    extra = list((Counter(done.after) - Counter(expected)).elements())
    assert not (difference := row_difference(done.after, expected)), (
        f"{circumstances}, `daily_takings` {difference}."
        + seen(
            (
                is_doubled and delete,
                f"The old rows all stayed, so this did not remove them:\n  {delete}{done.evidence}",
            ),
            (
                is_doubled,
                "The table has no key, so nothing stops a second copy. Delete the day's rows before you insert them.",
            ),
            (
                extra and not expected,
                "The old figures stayed, though the cinema took nothing. A day without tickets is archived only if it "
                "is before the oldest ticket. Any other must lose its rows.",
            ),
            (
                done.after == done.before and set(done.after) == set(expected),
                "The run left the day as it was. A set or a dictionary of its rows hides the second copies.",
            ),
            (
                done.after == done.before and {row[1] for row in done.after} == films,
                "The run changed nothing. The films and their total can be right while their shares are not.",
            ),
            (
                not done.after and not done.before,
                "The run loaded nothing. Only the oldest ticket tells which days are archived." + done.evidence,
            ),
            (
                not row_difference(done.after, done.before),
                "The run changed nothing, so even a film with no tickets left kept its old row. A day that has "
                "tickets is not archived, however old it is. Replace all its rows, whatever they add up to.",
            ),
            (
                extra and any(film not in films for _, film, _ in extra),
                "A film with no tickets left kept its old row. Replace all of the day's rows, whatever they hold.",
            ),
            otherwise=done.evidence,
        )
    )


@pytest.mark.step(2, needs=[1])
def test_a_second_backfill_takes_in_a_refund(started, cinema):
    trial, day = started[0], f"{cinema.new:%F}"
    left = [ticket for ticket in cinema.tickets if ticket[:2] != (day, "Nosferatu")]
    require_replaced(trial, load(trial, 1), left, f"When {day} was loaded again, after a refund for Nosferatu")


@pytest.mark.step(2)
def test_a_day_matches_its_tickets_whatever_it_held(started, cinema):
    for number, circumstances in enumerate(
        (
            f"When {cinema.oldest:%F}, the oldest day with tickets, was loaded over wrong and doubled rows",
            f"When {cinema.empty:%F} was loaded again after all its tickets had been refunded, with none sold since",
            f"When {cinema.doubled:%F} was loaded again, whose figures were right but all there twice",
        )
    ):
        require_replaced(started[1], load(started[1], number), cinema.tickets, circumstances)
    circumstances = f"When {cinema.exchanged:%F} was loaded again, after a ticket was exchanged for another film"
    require_replaced(started[0], load(started[0], 2), cinema.tickets, circumstances)


@pytest.mark.step(2)
def test_loads_a_day_before_all_that_were_loaded(started, play, cinema):
    # Code that only deletes and inserts cannot tell what else the table holds.
    if started[0].code_has(r"(?i)(?<!delete from )(?<!insert into )daily_takings"):
        later = [row for row in cinema.takings if row[0] > f"{cinema.oldest:%F}"]
        trial = play("east", cinema.today, cinema.tickets, later, cinema.oldest)
        circumstances = f"When {cinema.oldest:%F} was loaded, and only later days had been"
        require_replaced(trial, load(trial, 0), cinema.tickets, circumstances)


@pytest.mark.step(2)
def test_runs_of_one_backfill_keep_their_days_apart(started, play, cinema):
    # Only between two tasks is another run sure to get its turn.
    dag = started[0].dag(DAG)
    if len(dag.tasks) == 1 or dag.serialized.get("max_active_runs") == 1:
        return
    trial = play("east", cinema.today, cinema.tickets, cinema.takings, cinema.new - DAY, span=DAY)
    for run in (run for run in trial.finished().runs if run.states.get(TASK) == "success"):
        day = run.logical_date
        assert not (difference := row_difference(on(day, rows(trial, "daily_takings")), sales(cinema.tickets, day))), (
            f"When two days were loaded in one backfill, the takings of {day:%F} went wrong: that day {difference}. "
            "Single days load well, but these runs overlapped. What one task leaves for the next, such as a table or "
            "a file, must be that run's own."
        )


@pytest.mark.step(2)
def test_an_archived_day_harms_no_other(started, remark):
    done = load(started[0], 3)
    if row_difference(done.after, done.before):
        remark(
            f"A backfill of {done.day:%F}, whose tickets are archived, wiped its takings for good. "
            "Leave a day alone if it is before the oldest ticket."
        )


def require_all_or_nothing(trial, done, circumstances):
    ignoring = trial.code_has(r"(?i)\bOR\s+IGNORE\b")
    commits = trial.code_has(r"\.autocommit *= *True|isolation_level\W+None|executescript|OR FAIL")
    assert not (difference := row_difference(done.after, done.before)), (
        f"{circumstances}, expected that day to keep its old rows, but it {difference}. Part of the load was committed."
        + seen(
            (ignoring and not done.failure, f"`OR IGNORE` drops a refused row, with no error:\n  {ignoring}"),
            (commits, f"With this line, statements are kept one by one:\n  {commits}"),
            (
                not done.failure or trial.code_has(r"^[ \t]*finally\b"),
                "The delete was committed even though the insert had failed. Roll it back, and let the error through.",
            ),
            (
                any(film.startswith("Cartoon") for _, film, _ in done.after),
                "Rows before the refused one were kept. Commit only once, after the day's last row.",
            ),
            otherwise=" Each call of `hook.run` or `hook.insert_rows` commits, and so does each task. "
            "The delete and every insert need one transaction.",
        )
    )
    if not done.failure or done.failure.task_id == TASK:
        require_failure(trial, TASK, circumstances)


@pytest.mark.step(3, needs=[2])
def test_a_failed_load_keeps_the_old_rows(started, play, cinema):
    trial, day = started[1], cinema.failing
    require_all_or_nothing(trial, load(trial, 3), f"When the database refused one of the rows for {day:%F}")
    if may_hide_errors(trial):
        broken = play(
            "east", cinema.today, cinema.tickets, cinema.takings, day, damage=timing_out("INSERT", "daily_takings")
        )
        require_all_or_nothing(broken, load(broken, 0), f"When the insert for {day:%F} raised `OperationalError`")
