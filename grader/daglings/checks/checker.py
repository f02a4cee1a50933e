"""The warm pytest process. It never imports Airflow or learner code."""

import os
import socket
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import pytest

import daglings.checks.authoring  # noqa: F401
from daglings.checks.plugin import Grading
from daglings.checks.result import Result
from daglings.checks.work import Job
from daglings.course.loading import Course
from daglings.warm.server import Handler, serve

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
    threading.Thread(target=_leave_with, args=(asker,), daemon=True).start()
    job = msgspec.json.decode(request, type=Job)
    course = Course(Path(job.course))
    grading = Grading([(course.item(work.item_id), work) for work in job.works], job.scenes, job.side_by_side)
    asker.sendall(msgspec.json.encode(run_pytest(config, grading)) + b"\n")


def _leave_with(asker: socket.socket) -> None:
    """After a Ctrl-C nobody waits for the result. Our end is the signal for the scenarios to end too."""
    with suppress(OSError):
        asker.recv(1)
    os._exit(0)


def warm_up() -> Handler:
    run_pytest(configure(), Grading([]))
    return partial(handle, configure())


serve(warm_up)
