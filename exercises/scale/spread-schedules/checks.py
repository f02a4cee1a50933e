from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import permutations, product
from typing import NamedTuple

import pytest

from daglings.checks.authoring import (
    HOME,
    PastRun,
    Preview,
    Probe,
    Scenario,
    Script,
    Timeline,
    Trial,
    listed,
    require_filled_in,
    require_independent_runs,
    require_schedule,
    seen,
    task_output,
    with_value,
)

FUNCTIONS = {"sync": "hourly_schedule", "backup": "nightly_schedule"}
TOWNS = ["".join(parts) for parts in product(["a", "bo", "kra", "lund", "sta"], "dlmnrs", ["vik", "by", "dal", "nes"])]
NUMBERED = [f"shop_{number:03}" for number in range(280)]
OUTLETS = [f"Ås-{town.title()}.mall-outlet" for town in TOWNS]
# Each family crowds one minute if a part of the id is left out of the hash. Airflow allows any letters in an id.
FAMILIES = {
    "share their ending": [f"{town}_central_station_north" for town in TOWNS],
    "share their beginning": [f"oslo_airport_international_departures_{town}" for town in TOWNS],
    "differ only in the middle": OUTLETS,
    "differ only in the order of their digits": [f"kiosk_{''.join(digits)}" for digits in permutations("12345")],
    "differ only in letters outside ASCII": ["".join(letters) for letters in permutations("αθηνο")],
    "differ only in their digits": NUMBERED,
    "differ only in their letters": TOWNS,
}
SHOPS = [shop for family in FAMILIES.values() for shop in family]
WORK_WORDS = {"sync": "fetching", "backup": "backing up"}
GO_LIVE = datetime(2025, 6, 18, 12, tzinfo=UTC)
LATER = datetime(2026, 11, 27, 3, 41, 7, tzinfo=UTC)  # It differs from that in every part.
LATEST_START = {"sync": GO_LIVE + timedelta(hours=1), "backup": GO_LIVE + timedelta(hours=13)}
PREVIEWS = [Preview(datetime(2026, 7, 1, tzinfo=UTC), 25), Preview(datetime(2026, 12, 31, tzinfo=UTC), 2)]
UNSTABLE = {
    r"\.__hash__\(": "Python's own hash of a text changes at each start",
    r"\.(?:now|utcnow|today|time|time_ns|monotonic|strftime)\(": "This line reads the clock",
    r"\b(?:gethostname|getfqdn|node|getpid)\(|__file__": "This line depends on where it runs",
    r"\bSHOPS\.index|\w\(SHOPS\b": "This line depends on the other shops",
    r"\bnext\(|^[ \t]*global\b|\.setdefault\(|\.add\(": "This line depends on the calls before",
    r"\brandom\.(?!seed|Random\(\w)\w|\b(?:uuid[14]|urandom)\(": "This line draws a random number",
}

# Every process of the grader shares one salt for hash(), so the restart gives the file a hash() with another.
ASK = """
import platform, runpy, socket
from croniter import croniter

class Resalted(str):
    def __hash__(self):
        return hash(("salt", str(self)))

hashed = set()

def resalted(value):
    hashed.add(isinstance(value, str | bytes))
    if isinstance(value, tuple):
        return hash(tuple(map(resalted, value)))
    return hash(("salt", value) if isinstance(value, str | bytes) else value)

def plain(answer):
    return answer if isinstance(answer, str) else [repr(answer)]

def answers(ids, **names):
    function = runpy.run_path({path!r}, names).get({function!r})
    return {{str(each): plain(function(each)) for each in ids}} if callable(function) else {{}}

ids = {ids!r}
first = answers(ids)
# A slip at the end of a range may hit only one id in several hundred.
known = set(map(str, first.values()))
more = answers(ids[-1] + str(number) for number in range({more}))
rare = {{str(answer): (each, answer) for each, answer in more.items() if str(answer) not in known}}
socket.gethostname = socket.getfqdn = platform.node = lambda *_: "restarted"
restarted = answers(map(Resalted, reversed(ids)), hash=resalted)
first.update(list(rare.values())[:300])
texts = {{each for each in first.values() if isinstance(each, str)}}
fields = {{text: croniter.expand(text)[0] for text in texts if croniter.is_valid(text)}}
result = first, restarted, fields, any(hashed)
"""


class Trials(NamedTuple):
    first_read: Trial
    later: Trial
    """On another day, on another machine and with more shops."""
    going_live: Trial
    shops: list[str]


@pytest.fixture(scope="module")
def trials(submission):
    def asking(shops, more=0):
        path = f"{HOME}/dags/{submission.file}"
        return [
            Probe(name, ASK.format(path=path, function=name, ids=[f"till_{job}_{shop}" for shop in shops], more=more))
            for job, name in FUNCTIONS.items()
        ]

    draw = submission.draw("shops")
    shops = [draw.choice(family) for family in (TOWNS, OUTLETS, NUMBERED)]
    two_shops, three_shops = (with_value(submission.text, "SHOPS", each) for each in (shops[:0:-1], shops))
    later = Scenario(
        now=LATER,
        seed=1,
        environment=draw.machine("east"),
        latest_midnight=[f"till_{job}_{shops[0]}" for job in FUNCTIONS],
        previews=PREVIEWS,
        actions=asking([*shops, *SHOPS[::25]]),
    )
    going_live = Scenario(
        now=GO_LIVE,
        duration=timedelta(hours=1),
        scripts={"*": Script(20)},
        history=[PastRun(f"till_backup_{shop}", GO_LIVE.replace(hour=1), {}) for shop in shops[1:]],
    )
    return Trials(
        submission.play(Scenario(now=GO_LIVE, duration=timedelta(0), actions=asking(SHOPS, 2000)), text=two_shops),
        submission.play(later, text=three_shops),
        submission.play(going_live, text=two_shops, show=Timeline()),
        shops,
    )


def starts(trials, function, example):
    """For each id, the one minute and the hours at which the function's schedule runs."""
    trial = trials.first_read
    first, restarted, fields, _ = trial.probe(function).result
    assert first, f"Expected a function `{function}` at the top level of the file, but there is none. Put it back."
    found = {}
    for dag_id, answer in first.items():
        assert isinstance(answer, str), (
            f'`{function}("{dag_id}")` returned {answer[0]:.200}. Expected a cron expression as text, like "{example}".'
        )
        call = f'`{function}("{dag_id}")` returned {answer!r:.200}'
        words = answer.split()
        assert len(fields.get(answer, ())) == 5, f"{call}, which is not a valid cron expression." + seen(
            (len(words) != 5, f'Expected five fields, as in "{example}".'),
            ("{" in answer, "Its braces were not filled in: the text needs an `f` in front."),
            ("." in answer, "Cron takes whole numbers, and `/` gives a fraction."),
            otherwise=" The first field is a minute from 0 to 59, and the second an hour from 0 to 23.",
        )
        minutes, hours, *days = fields[answer]
        assert len(minutes) == 1 and minutes != ["*"], (
            f'{call}. Expected one minute, as in "{example}". The first field is the minute, and `{words[0]}` '
            "means several."
        )
        assert days == [["*"]] * 3, f'{call}, which leaves out some days. End it with three stars, as in "{example}".'
        found[dag_id] = minutes[0], hours, answer
    require_stable(trial, function, restarted, "after a restart on another host, with the ids in another order,")
    later = trials.later.probe(function).result[0]
    require_stable(trial, function, later, f"on {LATER:%F}, on another machine and with other `SHOPS`,")
    return found


def require_stable(trial, function, again, circumstances):
    first, _, _, uses_hash = trial.probe(function).result
    for dag_id, answer in again.items():
        assert answer == first[dag_id], (
            f'`{function}("{dag_id}")` returned {first[dag_id]!r}, but {circumstances} it returned {answer!r:.200}. '
            "Work the answer out from the id alone."
        ) + seen(
            (uses_hash, "Python's `hash()` of a text changes at each start. Use `hashlib`."),
            *((line := trial.code_has(pattern), f"{cause}:\n  {line}") for pattern, cause in UNSTABLE.items()),
        )


def require_spread(found, most, possible, *causes):
    found = dict(list(found.items())[: len(SHOPS)])  # Those after them only show rare answers.
    load = Counter((minute, *hours) for minute, hours, _ in found.values())
    moment, busiest = load.most_common(1)[0]
    crowd = [dag_id for dag_id, (minute, hours, _) in found.items() if (minute, *hours) == moment]
    crowded_shops = {dag_id.split("_", 2)[2] for dag_id in crowd}
    assert busiest <= most, (
        f"Of {len(SHOPS):,} DAGs, {busiest:,} start at `{found[crowd[0]][2]}`, and together they use {len(load)} of "
        f"the {possible} minutes. Expected at most {most} at once."
    ) + seen(
        (len(load) == 1, "Every id gets the same answer. Work it out from a hash of the whole id."),
        *(
            (
                crowded_shops.issuperset(family),
                f"Shops that {likeness}, such as {listed(family[:2])}, all get that time. Hash the whole id, as it is.",
            )
            for likeness, family in FAMILIES.items()
        ),
        *causes,
        (len(load) <= possible * 2 / 3, f"Pick from all {possible}."),
        otherwise=" The numbers are uneven. One from `hashlib`, with `%`, spreads even ids that are nearly alike.",
    )


def require_use(trials, job, found):
    trial, function = trials.later, FUNCTIONS[job]
    for shop in reversed(trials.shops):  # The first shop is new, so only the others can show a moving start date.
        dag_id = f"till_{job}_{shop}"
        assert dag_id in trial.outcome.dags, (
            f"With {listed(trials.shops)} in `SHOPS`, expected a DAG `{dag_id}`, but found "
            f"{listed(trial.outcome.dags)}. Keep that list, and make both DAGs for each shop in it."
        )
        dag, answer = trial.scheduled(dag_id), found[dag_id][2]
        start = dag.start_date
        earlier = trials.first_read.outcome.dags.get(dag_id, dag)
        assert start == earlier.start_date, (
            f"The `start_date` of `{dag_id}` moves each time that Airflow reads the file, and can pass a run before it "
            "starts. Write out a fixed date."
        )
        advice = f" `{function}` gives `{answer}` for that id." + seen(
            (dag.schedule in ("0 * * * *", "0 1 * * *"), "The DAG still has the starter's schedule."),
            (dag.schedule == answer, "The DAG is in another time zone."),
            (
                trial.code_has(rf"(?<!def )\b{function}\("),
                "Its `schedule` must be the function's result for the DAG's own, whole id.",
            ),
        )
        require_schedule(trial, dag_id, answer, advice=advice)
        require_independent_runs(trial, dag_id)
    assert not start or start <= LATEST_START[job], (
        f"Your file goes live at {GO_LIVE:%F %R} UTC, but `{dag_id}` has no run before its `start_date`, "
        f"{start.astimezone(UTC):%F %R} UTC. It would miss the runs between."
    )
    require_work(trial, job, trials.shops)


def require_work(trial, job, shops):
    dag_id = f"till_{job}_{shops[0]}"
    attempts = {attempt.task_id: attempt for attempt in trial.finished().attempts if attempt.dag_id == dag_id}
    for attempt in attempts.values():
        if attempt.state not in ("success", "skipped"):
            raise trial.explain.task_failure(attempt.task_id, trial.outcome)
    output = "\n".join(line for attempt in attempts.values() for line in task_output(attempt))
    evidence = "".join(map(trial.evidence, attempts.values()))
    assert output, f"A run of `{dag_id}` printed nothing, so it no longer does its work. Keep its task.{evidence}"
    for attempt in attempts.values():
        require_filled_in(trial, attempt, shops[0])
    done = [words for words in WORK_WORDS.values() if words in output.lower()]
    assert WORK_WORDS[job] in done or not done, f"`{dag_id}` does the other DAG's work: it is {done[0]}.{evidence}"
    others = [shop for shop in shops[1:] if shop in output]
    assert shops[0] in output or not others, (
        f"Expected `{dag_id}` to work on its own shop, but it worked on {listed(others)}.{evidence}"
    )


@pytest.mark.step(1)
def test_hourly_minutes_are_even_and_stable(trials):
    found = starts(trials, "hourly_schedule", "17 * * * *")
    for dag_id, (_, hours, answer) in found.items():
        assert hours == ["*"], (
            f'`hourly_schedule("{dag_id}")` returned {answer!r}, which does not run every hour. Put `*` in the second '
            "field."
        )
    require_spread(found, 40, 60)


@pytest.mark.step(2, needs=[1])
def test_syncs_use_their_minutes(trials):
    require_use(trials, "sync", starts(trials, "hourly_schedule", "17 * * * *"))


def require_night(trials):
    found = starts(trials, "nightly_schedule", "40 2 * * *")
    for dag_id, (_, hours, answer) in found.items():
        assert hours in ([1], [2], [3], [4]), (
            f'`nightly_schedule("{dag_id}")` returned {answer!r}. Expected one start a day, from 01:00 to 04:59: '
            "the second field must be one hour from 1 to 4."
        )
    times = {(minute, hours[0]) for minute, hours, _ in found.values()}
    minutes, hours = ({*each} for each in zip(*times, strict=True))
    require_spread(
        found,
        18,
        240,
        (len(hours) == 1, f"They all start in hour {min(hours)}. Use all four hours."),
        (
            len(minutes) == 60 and len(times) <= 60 * len(hours) / 2,
            "The hour and the minute are tied together. Pick once from all 240, and split that.",
        ),
    )
    require_use(trials, "backup", found)


@pytest.mark.step(3)
def test_backups_fill_the_night(trials, remark):
    try:
        require_night(trials)
    except AssertionError:
        # The two functions often share a helper. Failing with step 1's message shows this step as blocked.
        test_hourly_minutes_are_even_and_stable(trials)
        raise
    at_noon = {attempt.dag_id for attempt in trials.going_live.outcome.attempts if "_backup_" in attempt.dag_id}
    if at_noon:
        remark(
            f"When your file went live at noon, {listed(sorted(at_noon))} ran at once, with the shops open: last "
            "night's new time had passed without a run. Move `START` to the moment of the change."
        )
