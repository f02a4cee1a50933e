"""Every change to Airflow, its libraries and Python's standard library, and how each differs from the real thing."""

import _multiprocessing
import os
import queue
import random
import select
import selectors
import signal
import socket
import sqlite3
import sqlite3.dbapi2
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any

import anyio.to_thread
import fastapi.dependencies.utils
import time_machine
from airflow import settings
from airflow.api_fastapi.execution_api import security
from airflow.dag_processing import processor
from airflow.jobs import scheduler_job_runner
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.dag import DagModel
from airflow.sdk.execution_time import comms, supervisor, task_runner
from airflow.timetables._cron import CronMixin
from airflow.utils.event_scheduler import EventScheduler
from airflow.utils.sqlalchemy import UtcDateTime
from pydantic import TypeAdapter
from sqlalchemy.ext.asyncio import AsyncSession

from daglings.runtime import chance
from daglings.runtime.engine import clock as run_clock
from daglings.runtime.engine import database
from daglings.runtime.engine.patching import SAME, Patches
from daglings.runtime.guest import clock, link, parsing, sockets, sqlite, tasks
from daglings.runtime.guest.semaphore import PipeSemaphore

WARM = Patches()
"""From the start, in every process."""
SIMULATION = Patches()
"""In a run and in its guests."""
SCHEDULER = Patches()
"""In a run alone."""
GUEST = Patches()
REST_CLIENT = Patches()
"""In the guests of a scenario that has the REST API."""
SHELL = Patches()

Original = Callable[..., Any]
VIRTUAL = "It follows the virtual clock."
REPEATABLE = "It gives the same numbers in every play."


# The warm process

for user in (comms, task_runner):
    WARM.set(user, "TypeAdapter", cache(TypeAdapter), differs=SAME)
WARM.set(
    CronMixin,
    "_describe_with_dom_dow_fix",
    lambda _, expression: expression,
    differs="A cron expression is not put into words, since there is no UI to show them.",
)
WARM.set(
    settings,
    "AsyncSession",
    partial(AsyncSession, sync_session_class=database.SharedSession),
    differs="The API's async routes use the plain engine, which needs no thread and so survives a fork.",
)
WARM.set(
    DagModel,
    "__hash__",
    lambda dag: hash(dag.dag_id),
    differs="DAGs that are due together get their runs in a fixed order, not in that of their addresses in memory.",
)


@WARM.replaces(
    UtcDateTime, "process_bind_param", differs="Nothing. The clock stops at each future time that is stored."
)
def _(original: Original, column: UtcDateTime, value: Any, dialect: Any) -> Any:
    stored = original(column, value, dialect)
    if isinstance(stored, datetime):
        run_clock.note_moment(stored)
    return stored


# Time and chance

SIMULATION.set(time, "monotonic", clock.monotonic, differs=VIRTUAL)
SIMULATION.set(time, "monotonic_ns", lambda: int(clock.monotonic() * clock.SECOND), differs=VIRTUAL)
for module, alias in ((threading, "_time"), (subprocess, "_time"), (queue, "time")):
    SIMULATION.set(module, alias, clock.monotonic, differs=VIRTUAL)
SIMULATION.set(os, "urandom", chance.random_bytes, differs=REPEATABLE)
SIMULATION.set(random, "_urandom", chance.random_bytes, differs=REPEATABLE)


@SIMULATION.replaces(random.Random, "seed", differs=REPEATABLE)
def _(original: Original, generator: random.Random, a: Any = None, version: int = 2) -> None:
    original(generator, chance.random_bytes(16) if a is None else a, version)


# The scheduler and the APIs

SCHEDULER.set(
    scheduler_job_runner, "EventScheduler", partial(EventScheduler, time.time, lambda _: None), differs=VIRTUAL
)


@SCHEDULER.replaces(anyio.to_thread, "run_sync", differs="The APIs answer on the scheduler's one thread.")
async def _(_original: Original, function: Original, *arguments: Any, **_options: Any) -> Any:
    return function(*arguments)


@SCHEDULER.replaces(time, "sleep", differs=VIRTUAL)
def _(_original: Original, seconds: float) -> None:
    """A plugin that sleeps holds up the scheduler."""
    run_clock.lose(seconds)


_dependants: dict[tuple[Any, ...], Any] = {}


@SCHEDULER.replaces(fastapi.dependencies.utils, "get_dependant", differs=SAME)
def _(original: Original, **options: Any) -> Any:
    """With overridden dependencies, FastAPI inspects each function again for every request."""
    key = tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in options.items())
    if key not in _dependants:
        _dependants[key] = original(**options)
    return _dependants[key]


@SCHEDULER.replaces(security, "_require_live_attempt", differs=SAME)
async def _(original: Original, token: Any, **options: Any) -> None:
    if not database.select("SELECT 1 FROM task_instance WHERE id = ? AND working_set", token.id.hex):
        await original(token, **options)


def _skip_unless(rows: str, nothing: Callable[[], Any], original: Original, *arguments: Any, **options: Any) -> Any:
    return (
        original(*arguments, **options) if database.select(f"SELECT EXISTS (SELECT 1 FROM {rows})")[0][0] else nothing()
    )


DUTIES = {
    "adopt_or_reset_orphaned_tasks": "job WHERE id < (SELECT max(id) FROM job)",
    "check_trigger_timeouts": "task_instance WHERE state = 'deferred'",
    "check_awaiting_input_timeouts": "task_instance WHERE state = 'awaiting_input'",
    "_find_and_purge_task_instances_without_heartbeats": "task_instance WHERE state IN ('running', 'restarting')",
    "_handle_tasks_stuck_in_queued": "task_instance WHERE state = 'queued'",
    "_mark_backfills_complete": "backfill WHERE completed_at IS NULL",
    "_update_dag_run_state_for_paused_dags": "dag WHERE is_paused",
    "_finalize_draining_dags": "dag WHERE is_draining",
    "_update_asset_orphanage": "asset",
    "_remove_unreferenced_triggers": "trigger",
    "_reap_stale_connection_tests": "connection_test_request",
    "_enqueue_connection_tests": "connection_test_request",
    "_enqueue_executor_callbacks": "callback",
    "_start_queued_dagruns": "dag_run WHERE state = 'queued'",
    "_create_dagruns_for_partitioned_asset_dags": "asset_partition_dag_run",
    "_create_dagruns_for_dags": "dag WHERE next_dagrun_create_after <= CURRENT_TIMESTAMP "
    "UNION ALL SELECT 1 FROM asset_dag_run_queue UNION ALL SELECT 1 FROM asset_partition_dag_run",
}
"""The scheduler's methods, each with the rows without which it has nothing to do."""
for duty, rows in DUTIES.items():
    SCHEDULER.replaces(SchedulerJobRunner, duty, differs=SAME)(partial(_skip_unless, rows, set))


# Guests: waiting

GUEST.set(time_machine.Traveller, "time_ns", lambda _: clock.read(), differs="It stands still while Airflow works.")
GUEST.set(time, "perf_counter", time.time, differs=VIRTUAL)
GUEST.set(time, "perf_counter_ns", time.time_ns, differs=VIRTUAL)


@GUEST.replaces(time, "sleep", differs=VIRTUAL)
def _(original: Original, seconds: float) -> None:
    (clock.sleep if clock.is_a_wait(seconds) else original)(seconds)


@GUEST.replaces(signal, "setitimer", differs=VIRTUAL)
def _(original: Original, which: int, seconds: float, interval: float = 0) -> Any:
    """`execution_timeout` is such an alarm."""
    if which == signal.ITIMER_REAL and not interval and link.is_own_process():
        return clock.set_alarm(seconds), 0.0
    return original(which, seconds, interval)


@GUEST.replaces(signal, "alarm", differs=VIRTUAL)
def _(_original: Original, seconds: int) -> int:
    return round(signal.setitimer(signal.ITIMER_REAL, seconds)[0])


def _select(original: Original, selector: selectors.BaseSelector, timeout: float | None = None) -> Any:
    """asyncio and `subprocess` wait here."""
    if timeout is None or not clock.is_a_wait(timeout):
        return original(selector, timeout)
    if ready := original(selector, 0):
        return ready
    with clock.Timer(timeout) as timer:
        own = selector.register(timer, selectors.EVENT_READ)
        try:
            return [(key, events) for key, events in original(selector) if key is not own]
        finally:
            selector.unregister(timer)


for kind in (selectors.SelectSelector, selectors.PollSelector, selectors.EpollSelector):
    GUEST.replaces(kind, "select", differs=VIRTUAL)(_select)


@GUEST.replaces(select, "select", differs=VIRTUAL)
def _(original: Original, readers: Any, writers: Any, others: Any, timeout: float | None = None) -> Any:
    if timeout is None or not clock.is_a_wait(timeout):
        return original(readers, writers, others, timeout)
    with clock.Timer(timeout) as timer:
        readable, *rest = original([*readers, timer], writers, others)
        return [each for each in readable if each is not timer], *rest


@GUEST.replaces(threading.Condition, "wait", differs=VIRTUAL)
def _(original: Original, condition: Any, timeout: float | None = None) -> Any:
    """Events, queues, futures and timers wait here."""
    if timeout is None or not (clock.is_a_wait(timeout) and condition._is_owned()):
        return original(condition, timeout)
    with clock.Timer(timeout) as timer:
        condition._waiters.append(timer)
        held = condition._release_save()
        try:
            timer.wait()
        finally:
            condition._acquire_restore(held)
            with suppress(ValueError):
                condition._waiters.remove(timer)
        return timer.is_released


@GUEST.replaces(threading.Thread, "join", differs=VIRTUAL)
def _(original: Original, thread: threading.Thread, timeout: float | None = None) -> None:
    if timeout is None or not (clock.is_a_wait(timeout) and thread.is_alive()):
        original(thread, timeout)
    else:
        clock.ends_within(timeout, thread, partial(original, thread))


@GUEST.replaces(subprocess.Popen, "_wait", differs=VIRTUAL)
def _(original: Original, process: Any, timeout: float | None) -> Any:
    """The original would sleep 50 ms at a time."""
    if timeout is not None and clock.is_a_wait(timeout) and process.poll() is None:
        if not clock.ends_within(timeout, process, partial(os.waitid, os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)):
            raise subprocess.TimeoutExpired(process.args, timeout)
        return original(process, None)
    return original(process, timeout)


@GUEST.replaces(
    subprocess.Popen, "__init__", differs="Every PATH starts with the virtual `sleep`, `date` and `timeout`."
)
def _(original: Original, process: Any, *arguments: Any, **options: Any) -> None:
    own = options.get("env")
    if own is not None and b"PATH" not in own and not str(own.get("PATH")).startswith(str(link.home.commands)):
        for_bash = {name: os.getenv(name, "") for name in ("SHLVL", "BASH_ENV", "DAGLINGS_SEED")}
        options["env"] = for_bash | {
            **own,
            "PATH": f"{link.home.commands}:{own.get('PATH', '/usr/local/bin:/usr/bin:/bin')}",
        }
    original(process, *arguments, **options)


# Guests: files and processes

GUEST.set(os, "_exit", link.leave, differs=SAME)
GUEST.set(_multiprocessing, "SemLock", PipeSemaphore, differs="It works only with the start method `fork`.")
for module in (sqlite3, sqlite3.dbapi2):
    GUEST.set(module, "connect", sqlite.connect, differs=f"{VIRTUAL} The metadata database enforces foreign keys.")


def _in_turn(original: Original, *arguments: Any, **options: Any) -> Any:
    link.wait_for_turn()
    return original(*arguments, **options)


for stage in ("_execute_task", "finalize"):
    GUEST.replaces(task_runner, stage, differs="Of the tasks that start together, one works at a time.")(_in_turn)


@GUEST.replaces(processor, "_serialize_dags", differs="The run also learns each operator's arguments.")
def _(original: Original, bag: Any, log: Any) -> Any:
    parsing.describe_operators(bag.dags)
    return original(bag, log)


@GUEST.replaces(task_runner, "_run_execute_callable", differs="A `Script` can take the place of `execute`.")
def _(original: Original, context: Any, execute: Original, task: Any) -> Any:
    return original(context, tasks.scripted(execute), task)


REST_CLIENT.set(socket, "socket", sockets.Socket, differs="Only the REST API can be reached.")


@REST_CLIENT.replaces(socket, "getaddrinfo", differs="The REST API's host is this machine.")
def _(original: Original, host: str | bytes | None, *arguments: Any, **options: Any) -> Any:
    return original(sockets.resolved(host), *arguments, **options)


SHELL.set(supervisor, "block_orm_access", lambda: None, differs="Nothing: a shell script is no task.")
