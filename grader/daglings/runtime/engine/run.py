"""Plays one scenario from start to end."""

import json
import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from sqlalchemy.exc import SQLAlchemyError

from daglings.runtime.engine import database, readout, rest
from daglings.runtime.engine.home import Home
from daglings.runtime.engine.scheduling import Scheduling
from daglings.runtime.engine.world import CutShort, World
from daglings.runtime.scenario import HOME, Scenario, Shell
from daglings.runtime.seed import seed


def play(request: bytes, scratch: Path, journal: BinaryIO) -> World:
    """The journal gets the outcome early too, in case the warden has to end the run."""
    real_home = json.dumps(str(scratch), ensure_ascii=False)[1:-1].encode()
    scenario = msgspec.json.decode(request.replace(HOME.encode(), real_home), type=Scenario)
    has_shell = any(isinstance(action, Shell) for action in scenario.actions)
    rest_url = scenario.rest_login["host"] if scenario.rest_connection else None
    world = World(scenario, Home(scratch, has_shell or scenario.metadata_connection is not None, rest_url))

    def report() -> None:
        journal.write(msgspec.json.encode(world.outcome).replace(real_home, HOME.encode()) + b"\n")

    _furnish(world)
    before = readout.snapshot()
    try:
        with suppress(CutShort):
            world.parse(list(scenario.files))
            report()
            world.act()
            if scenario.duration and world.outcome.dags:
                Scheduling(world).run()
        _read_out(world, before)
    except (SQLAlchemyError, sqlite3.Error):
        if not (world.home.database_is_open or scenario.databases):
            raise
        world.outcome.limit = "database"
    report()
    return world


def _furnish(world: World) -> None:
    scenario, home = world.scenario, world.home
    home.move_in()
    home.write(scenario.files)
    os.environ.update(scenario.environment)
    database.create(home.database)
    seed(home.database, home.work, scenario)
    if scenario.rest_connection:
        rest.open_service(scenario, home.root)
    world.outcome.rows_before = {name: world.query(query) for name, query in scenario.queries.items()}


def _read_out(world: World, before: readout.Snapshot) -> None:
    outcome = world.outcome
    outcome.lost = readout.lost_since(before)
    outcome.runs = readout.dag_runs(outcome.dags)
    outcome.rows |= {name: world.query(query) for name, query in world.scenario.queries.items()}
    outcome.files = world.home.collect(world.scenario.collect)
