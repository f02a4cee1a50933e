"""The fixture `daglings_run`. pytest imports this in every run, so the rest of daglings waits until it is used."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from daglings.views.report import Report


@pytest.fixture(scope="session")
def daglings_run(pytestconfig: pytest.Config) -> "Callable[..., Report]":
    """Plays DAGs on a real Airflow scheduler and worker, as `daglings run` does, and returns the report.

    A relative path starts at pytest's root directory.
    """
    from daglings.player.options import Options
    from daglings.player.play import Play

    def run(path: str | Path, **options: Any) -> "Report":
        __tracebackhide__ = True
        play = Play.of_path(pytestconfig.rootpath / path, Options(**options))
        play.require_confinement()
        return play.report()

    return run
