"""Does what a scenario asks for at given times, as a person at the UI or a deployment would."""

from collections import Counter
from datetime import datetime

from airflow.api.common.mark_tasks import set_dag_run_state_to_failed, set_dag_run_state_to_success
from airflow.models.backfill import ReprocessBehavior, _create_backfill
from airflow.models.dag import DagModel
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.trigger import handle_event_submit
from airflow.sdk import timezone
from airflow.sdk.exceptions import AirflowException
from airflow.triggers.base import TriggerEvent
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select, update
from sqlalchemy.orm import joinedload

from daglings.runtime import scenario as asked
from daglings.runtime.blame import is_airflows
from daglings.runtime.engine import database, probes
from daglings.runtime.engine.dag_processor import DagProcessor
from daglings.runtime.engine.queries import Queries
from daglings.runtime.engine.simulation import Simulation

AWAITED = "SELECT DISTINCT dag_id, task_id FROM task_instance WHERE state = 'awaiting_input' ORDER BY 1, 2"


class Refusal(Exception):
    pass


class Actions:
    def __init__(self, simulation: Simulation, processor: DagProcessor, queries: Queries) -> None:
        self._simulation, self._processor, self._queries = simulation, processor, queries
        self._pending = sorted(simulation.scenario.actions, key=lambda action: action.after)
        self._triggered: Counter[tuple[str, datetime]] = Counter()
        self._answers: dict[tuple[str, str], asked.Answer] = {}

    @property
    def next_at(self) -> datetime | None:
        return self._simulation.scenario.now + self._pending[0].after if self._pending else None

    def do_due(self) -> bool:
        """Says whether any was."""
        due: list[asked.Action] = []
        while self.next_at and self.next_at <= self._simulation.clock.now:
            due.append(self._pending.pop(0))
        awaited = database.select(AWAITED) if self._answers else []
        due += [self._answers[dag_id, task_id] for dag_id, task_id in awaited if (dag_id, task_id) in self._answers]
        for action in due:
            try:
                self._do(action)
            except (AirflowException, ValueError, Refusal) as refusal:
                if not (isinstance(refusal, Refusal) or is_airflows(refusal)):
                    raise
                self._simulation.outcome.refusals.append(str(refusal))
                if isinstance(action, asked.Answer):
                    self._answers.pop((action.dag_id, action.task_id), None)
        return bool(due)

    def _do(self, action: asked.Action) -> None:
        simulation = self._simulation
        match action:
            case asked.Write():
                simulation.home.write(action.files)
                self._processor.refresh(list(action.files))
            case asked.Observe():
                simulation.outcome.rows[action.name] = self._queries.rows(action.name, action.query)
            case asked.Probe():
                probes.run_probe(simulation, action)
            case asked.Shell():
                probes.run_shell(simulation, action)
            case _ if action.dag_id not in simulation.dags:
                pass  # The diagnosis reports the missing DAG.
            case asked.Trigger():
                self._trigger(action)
            case asked.Backfill():
                _backfill(action)
            case asked.Clear():
                self._clear(action)
            case asked.Mark():
                self._mark(action)
            case asked.Pause():
                with create_session() as session:
                    session.execute(update(DagModel).filter_by(dag_id=action.dag_id).values(is_paused=action.paused))
            case asked.Answer():
                self._answers[action.dag_id, action.task_id] = action
                _answer(action, simulation.clock.now)

    def _trigger(self, action: asked.Trigger) -> None:
        # A run's id is made from the time, and our clock stands still.
        now = self._simulation.clock.now
        earlier = self._triggered[action.dag_id, now]
        self._triggered[action.dag_id, now] += 1
        _create_manual_run(action, now, f"_{earlier}" if earlier else "")

    def _clear(self, action: asked.Clear) -> None:
        dag = self._simulation.dags[action.dag_id]
        chosen = {dag.get_task(task_id).task_id for task_id in action.task_ids}
        for task_id in action.task_ids if action.downstream else ():
            chosen |= dag.get_task(task_id).get_flat_relative_ids(upstream=False)
        for run_id in _run_ids(action.dag_id, action.run_id):
            dag.clear(task_ids=chosen or None, run_id=run_id, only_failed=action.only_failed)

    def _mark(self, action: asked.Mark) -> None:
        dag, run_id = self._simulation.dags[action.dag_id], _run_ids(action.dag_id, action.run_id)[-1]
        if action.task_id:
            dag.set_task_instance_state(task_id=action.task_id, run_id=run_id, state=TaskInstanceState(action.state))
        else:
            mark = set_dag_run_state_to_success if action.state == "success" else set_dag_run_state_to_failed
            mark(dag=dag, run_id=run_id, commit=True)


def _run_ids(dag_id: str, wanted: str | None) -> list[str]:
    rows = database.select("SELECT run_id FROM dag_run WHERE dag_id = ? ORDER BY run_after, id", dag_id)
    if not (found := [run_id for (run_id,) in rows if wanted in (None, run_id)]):
        raise Refusal(f"The DAG {dag_id} has no run{f' {wanted}' if wanted else ''}.")
    return found


def _create_manual_run(action: asked.Trigger, now: datetime, suffix: str) -> None:
    """What the UI's route does. `airflow dags trigger` would infer the interval from the present, not from the date."""
    date = timezone.coerce_datetime(action.logical_date)
    with create_session() as session:
        dag = DBDagBag().get_latest_version_of_dag(action.dag_id, session=session)
        if not dag or not session.scalar(select(DagModel).filter_by(dag_id=action.dag_id, is_stale=False)):
            raise Refusal(f"The DAG {action.dag_id} cannot be triggered: its file is gone, or has an import error.")
        if dag.allowed_run_types is not None and DagRunType.MANUAL not in dag.allowed_run_types:
            raise Refusal(f"The DAG {action.dag_id} does not allow manual runs.")
        if date and session.scalar(select(DagRun.id).filter_by(dag_id=action.dag_id, logical_date=date)):
            raise Refusal(f"The DAG {action.dag_id} already has a run with the logical date {date.isoformat()}.")
        run_after = timezone.coerce_datetime(now)
        interval = dag.timetable.infer_manual_data_interval(run_after=date) if date else None
        run_id = dag.timetable.generate_run_id(run_type=DagRunType.MANUAL, run_after=run_after, data_interval=interval)
        dag.create_dagrun(
            run_id=run_id + suffix,
            logical_date=date,
            data_interval=interval,
            run_after=run_after,
            conf=action.conf,
            run_type=DagRunType.MANUAL,
            triggered_by=DagRunTriggeredByType.UI,
            state=DagRunState.QUEUED,
            session=session,
        )


def _backfill(action: asked.Backfill) -> None:
    _create_backfill(
        dag_id=action.dag_id,
        from_date=action.first,
        to_date=action.last,
        max_active_runs=action.max_active_runs,
        reverse=False,
        dag_run_conf=None,
        triggering_user_name=None,
        reprocess_behavior=ReprocessBehavior(action.reprocess),
    )


def _answer(action: asked.Answer, now: datetime) -> None:
    """What the UI's route does, which would take a second to import."""
    waiting = select(TaskInstance).filter_by(dag_id=action.dag_id, task_id=action.task_id, state="awaiting_input")
    with create_session() as session:
        for ti in session.scalars(waiting.options(joinedload(TaskInstance.hitl_detail))).unique().all():
            detail = ti.hitl_detail
            if not set(action.options) <= set(detail.options) or (action.options[1:] and not detail.multiple):
                raise Refusal(
                    f"The task {action.task_id} takes {'some' if detail.multiple else 'one'} of {detail.options}."
                )
            if unknown := action.params.keys() - (detail.params or {}).keys():
                raise Refusal(f"The task {action.task_id} has no parameter {min(unknown)}.")
            defaults = {
                name: each.get("value") if isinstance(each, dict) else each
                for name, each in (detail.params or {}).items()
            }
            detail.responded_by, detail.responded_at = {"id": "admin", "name": "admin"}, now
            detail.chosen_options, detail.params_input = action.options, defaults | action.params
            handle_event_submit(TriggerEvent(detail.as_resume_event_payload()), task_instance=ti, session=session)
