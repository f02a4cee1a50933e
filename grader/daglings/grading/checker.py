"""The warm pytest process. It never imports Airflow or learner code."""

import os
import select
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import pytest

import daglings.checks.authoring  # noqa: F401
from daglings import machine
from daglings.checks.submission import Submission
from daglings.course.loading import Course
from daglings.course.model import Item
from daglings.errors import DaglingsError
from daglings.grading.job import Job
from daglings.grading.plugin import CHECK_SECONDS, Grading
from daglings.grading.result import Result
from daglings.grading.scoring import faulted
from daglings.isolation.fork_server import Handler, serve
from daglings.runtime import client

# Nothing around a submission, such as a conftest.py, has a say.
OPTIONS = "-c /dev/null --rootdir / --noconftest --assert plain --capture no --disable-plugin-autoload"
UNUSED_PLUGINS = "cacheprovider stepwise terminal doctest junitxml logging faulthandler pastebin unraisableexception"


def configure() -> pytest.Config:
    return pytest.Config.fromdictargs({}, [*OPTIONS.split(), *(f"-pno:{name}" for name in UNUSED_PLUGINS.split())])


def run_pytest(config: pytest.Config, grading: Grading) -> Result:
    config.pluginmanager.register(grading)
    config.hook.pytest_cmdline_main(config=config)
    return grading.result()


def handle(config: pytest.Config, request: bytes, asker: socket.socket) -> None:
    job = msgspec.json.decode(request, type=Job)
    item = Course(Path(job.course)).item(job.work.item_id)
    threading.Thread(target=_watch, args=(item, asker), daemon=True).start()
    signal.setitimer(signal.ITIMER_PROF, 2 * CHECK_SECONDS)  # Ends a loop in C, during which no thread runs.
    Submission.starts_trials_at_once = job.side_by_side and machine.jobs() > 1  # This process grades one job.
    Submission.remembers_outcomes = job.proof is not None
    config.option.maxfail = 1 if job.proof and job.proof.stops_early else 0
    grading = Grading([(item, job.work)], job.scenes, job.seed)
    asker.sendall(msgspec.json.encode(run_pytest(config, grading).exercises[0]) + b"\n")


def _watch(item: Item, asker: socket.socket) -> None:
    """Ends this process, and so its scenarios, when nobody waits for the result or the checks take too long.

    Seconds are counted one by one, so that a pause of the machine is none of them.
    """
    seconds = 0
    with suppress(OSError):
        while not select.select([asker], [], [], 1)[0]:
            stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
            seconds += not any(frame.filename == client.__file__ for frame in stack)  # Scenarios have their own limits.
            if seconds > CHECK_SECONDS:
                place = "".join(traceback.format_list([each for each in stack if each.filename.endswith("/checks.py")]))
                fault = DaglingsError(f"The checks were still busy after {CHECK_SECONDS} seconds.\n{place}")
                asker.sendall(msgspec.json.encode(faulted(item, fault)) + b"\n")
                break
    os._exit(0)


def warm_up() -> Handler:
    run_pytest(configure(), Grading([]))
    return partial(handle, configure())


serve(warm_up)
