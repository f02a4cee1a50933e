"""Plays one scenario from start to end."""

import gc
import json
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from daglings.isolation.limits import Limit
from daglings.isolation.warden import WRAP_UP
from daglings.runtime import chance
from daglings.runtime.blame import FORK_SERVER_GONE, is_airflows
from daglings.runtime.engine import api, database, describe_dag, midnight, patches, readout, rest, setup
from daglings.runtime.engine.actions import Actions
from daglings.runtime.engine.clock import running_clock
from daglings.runtime.engine.dag_processor import DagProcessor
from daglings.runtime.engine.guests import ForkServerGone, Guests
from daglings.runtime.engine.plugins import load_plugins
from daglings.runtime.engine.queries import DatabaseDamaged, Queries
from daglings.runtime.engine.scheduler import Scheduler
from daglings.runtime.engine.simulation import CutShort, Simulation
from daglings.runtime.guest import notes
from daglings.runtime.outcome import Progress
from daglings.runtime.scenario import HOME, Scenario
from daglings.runtime.tracebacks import first_error

PROGRESS_SECONDS = 0.2
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def play(request: bytes, scratch: Path, journal: BinaryIO, send_news: Callable[[bytes], object] | None) -> Simulation:
    """The journal gets the outcome early too, in case the run is killed."""
    root = scratch / "home"
    real_home = json.dumps(str(root), ensure_ascii=False)[1:-1].encode()
    scenario = msgspec.json.decode(request.replace(HOME.encode(), real_home), type=Scenario)
    home, seed = setup.create_home(scenario, root), setup.seed_of(request)
    setup.move_into(home, scenario)
    if scenario.rest_connection:
        rest.app()
    chance.seed(seed)
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    with (
        running_clock(scenario.now, home.clock) as clock,
        patches.SIMULATION.applied(),
        closing(Guests(home, scenario.limits, seed)) as guests,
        patches.SCHEDULER.applied(),
        api.serving(),
    ):
        simulation = Simulation(scenario, home, clock, guests)
        if send_news:
            simulation.tell_progress = _progress_teller(simulation, send_news)

        def report() -> None:
            simulation.outcome.hidden_errors = list(database.hidden_errors)
            journal.write(notes.line_of(simulation.outcome).replace(real_home, HOME.encode()))

        _play(simulation, report)
        with _noting_breakdown(simulation):
            report()
            return simulation
        simulation.outcome.runs = []  # An XCom is nested too deeply to be sent.
        report()
        return simulation


def _play(simulation: Simulation, report: Callable[[], None]) -> None:
    scenario, home, outcome = simulation.scenario, simulation.home, simulation.outcome
    files = [*scenario.binary_files, *scenario.files]
    has_dags = any(path.startswith("dags/") for path in files)
    simulation.guests.keep_ready(has_dags)
    setup.fill_database(home, scenario)
    queries, processor = Queries(scenario, home), DagProcessor(simulation)
    actions, outcome.rows_before = Actions(simulation, processor, queries), queries.rows_before
    outcome.columns = queries.columns
    before = readout.snapshot() if home.database_is_open or home.rest_url else {}
    with _noting_breakdown(simulation), suppress(CutShort), _open_to_interruption(simulation):
        if has_dags and scenario.extends_scheduler:
            load_plugins(simulation)
        processor.refresh(files)
        report()
        actions.do_due()
        if scenario.duration and outcome.dags:
            midnight.create_runs(simulation)
            Scheduler(simulation, processor, actions).run()
    outcome.ended = simulation.clock.now
    is_stuck = outcome.limit in ("cpu", "interrupted") and scenario.extends_scheduler  # Perhaps in a timetable.
    if outcome.limit:
        gc.collect()  # A session that was cut off may still hold the database.
    with _noting_breakdown(simulation):
        try:
            outcome.lost = readout.lost_since(before)
            outcome.runs = readout.dag_runs(outcome.dags)
        except (ValueError, TypeError) as error:
            if not home.database_is_open:
                raise
            raise DatabaseDamaged(str(error)) from None
        outcome.rows |= {name: queries.rows(name, query) for name, query in scenario.queries.items()}
        outcome.files = home.collect(scenario.collect)
        if scenario.duration and not is_stuck:
            describe_dag.add_prospects(outcome.dags, simulation.dags, scenario.upcoming)


@contextmanager
def _open_to_interruption(simulation: Simulation) -> Iterator[None]:
    def wrap_up(*_: object) -> None:
        signal.signal(WRAP_UP, signal.SIG_IGN)
        simulation.stop("interrupted")

    signal.signal(WRAP_UP, wrap_up)
    try:
        yield
    finally:
        signal.signal(WRAP_UP, signal.SIG_IGN)


@contextmanager
def _noting_breakdown(simulation: Simulation) -> Iterator[None]:
    """Puts into the outcome what learner code broke. Every other error is the grader's, and passes through."""
    outcome = simulation.outcome
    try:
        yield
    except ForkServerGone:
        if not outcome.limit:
            os._exit(FORK_SERVER_GONE)
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        described = first_error(simulation.home, error)
        if isinstance(error, DatabaseDamaged) or (simulation.home.database_is_open and database.is_refusal(error)):
            limit: Limit = "database"
        elif described.frames or is_airflows(error):
            limit = "airflow"
            outcome.scheduler_errors += (
                [described] if described.frames and described not in outcome.scheduler_errors else []
            )
        else:
            raise
        if not outcome.limit:
            outcome.limit, outcome.breakdown = limit, f"{type(error).__name__}: {error}"


def _progress_teller(simulation: Simulation, send_news: Callable[[bytes], object]) -> Callable[[], None]:
    told_at = 0.0

    def tell() -> None:
        nonlocal told_at
        if (now := time.clock_gettime(time.CLOCK_MONOTONIC)) - told_at >= PROGRESS_SECONDS:
            told_at = now
            send_news(notes.line_of(Progress(simulation.clock.now, len(simulation.outcome.attempts))))

    return tell
