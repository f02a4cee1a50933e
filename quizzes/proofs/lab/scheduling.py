"""Runs Airflow's real scheduler loop."""

from collections.abc import Sequence
from datetime import UTC, datetime

import time_machine
from airflow.configuration import conf
from airflow.executors.base_executor import BaseExecutor
from airflow.executors.executor_loader import ExecutorLoader
from airflow.executors.workloads import ExecuteTask
from airflow.jobs.job import Job, run_job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner

from lab.installation import column, execute


class HoldingExecutor(BaseExecutor):
    """Accepts tasks and never finishes them, so that they keep their slots."""

    def __init__(self) -> None:
        super().__init__(parallelism=conf.getint("core", "parallelism"))
        self.name = ExecutorLoader.get_default_executor_name()
        self.received: list[ExecuteTask] = []

    def _process_workloads(self, workload_items: Sequence[ExecuteTask]) -> None:
        for workload in workload_items:
            key = self.get_workload_key(workload)
            del self.executor_queues[workload.type][key]
            self.running.add(key)
            self.received.append(workload)
            self.take(workload)

    def take(self, workload: ExecuteTask) -> None:
        """Do nothing with the task."""

    def end(self) -> None:
        """There are no workers to stop."""


def schedule(loops: int = 3, executor: HoldingExecutor | None = None) -> list[str]:
    """Start a scheduler, stop it after some loops, and return the ids of the tasks that it sent out."""
    executor = executor or HoldingExecutor()
    job = Job()
    runner = SchedulerJobRunner(job, num_runs=loops, scheduler_idle_sleep_time=0, executors=[executor])
    run_job(job, execute_callable=runner._execute)
    return [workload.ti.task_id for workload in executor.received]


def states(task_id: str) -> list[str | None]:
    return column("SELECT state FROM task_instance WHERE task_id = ? ORDER BY id", task_id)


def logical_dates(condition: str = "TRUE") -> list[str]:
    """The logical dates of the runs, as `YYYY-MM-DD HH:MM`."""
    return column(f"SELECT substr(logical_date, 1, 16) FROM dag_run WHERE {condition} ORDER BY 1")


def run_states() -> list[str]:
    return column("SELECT state FROM dag_run ORDER BY id")


def finish(task_id: str, state: str = "success") -> None:
    """Record an outcome for a task, where running it would add nothing but time."""
    execute(f"UPDATE task_instance SET state = '{state}' WHERE task_id = '{task_id}'")


def at(moment: str) -> time_machine.travel:
    """Run from this moment, in UTC."""
    return time_machine.travel(datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp())
