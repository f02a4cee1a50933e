"""Gives every proof a clean, throwaway Airflow and the `settle` fixture."""

import gc
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path

import pytest
from lab.answer_key import assert_matches_key

SETTLED = pytest.StashKey[bool]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "proves(quiz, question): the question whose key this test proves")

    home = Path(tempfile.mkdtemp(prefix="quiz-proofs-"))
    config.add_cleanup(partial(shutil.rmtree, home))
    for name in [name for name in os.environ if name.lstrip("_").startswith("AIRFLOW")]:
        del os.environ[name]
    os.environ.update(
        AIRFLOW_HOME=str(home),
        AIRFLOW__CORE__LOAD_EXAMPLES="False",
        AIRFLOW__API_AUTH__JWT_SECRET=secrets.token_hex(32),
        # Proofs edit a DAG and parse it again sooner than Airflow would otherwise store it.
        AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL="0",
        AIRFLOW__LOGGING__LOGGING_LEVEL="WARNING",
    )

    # A DAG file rewritten within a second would be read from its stale bytecode.
    sys.dont_write_bytecode = True

    # Airflow reads its environment on import, so it can be imported only now.
    from lab import installation

    installation.create()
    # Keeps the collector from walking Airflow's modules, here and in every forked task.
    gc.freeze()


@pytest.fixture(autouse=True)
def clean_airflow() -> Iterator[None]:
    from lab import installation

    with installation.fresh():
        yield


@pytest.fixture
def settle(request: pytest.FixtureRequest) -> Callable[[dict[str, bool]], None]:
    """Compare what was observed of each option, named by a fragment of its text, with the key."""
    quiz, question = request.node.get_closest_marker("proves").args

    def compare(observed: dict[str, bool]) -> None:
        assert_matches_key(quiz, question, observed)
        request.node.stash[SETTLED] = True

    return compare


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if item.get_closest_marker("proves") and SETTLED not in item.stash:
        pytest.fail("This test is marked as a proof but never called settle().")
