"""Asks the warm Airflow process to play a scenario."""

from functools import cached_property

import msgspec

from daglings.errors import DaglingsError
from daglings.runtime import AIRFLOW, WARM_REST
from daglings.runtime.outcome import Outcome, Report
from daglings.runtime.scenario import Scenario


class Playing:
    """A scenario under way. Start several, and they run side by side."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        if scenario.rest_connection:
            AIRFLOW.ask(WARM_REST).read()
        self._reply = AIRFLOW.ask(msgspec.json.encode(scenario) + b"\n")

    @cached_property
    def _answer(self) -> bytes:
        return self._reply.read()

    @cached_property
    def outcome(self) -> Outcome:
        report = msgspec.json.decode(self._answer, type=Report)
        outcome = report.outcome
        outcome.limit = outcome.limit or report.limit
        if outcome.fault or not (report.finished or outcome.limit):
            raise DaglingsError(f"Airflow stopped unexpectedly.\n{outcome.fault or ''}".strip())
        return outcome

    def cancel(self) -> None:
        self._reply.cancel()
