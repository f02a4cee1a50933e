"""Runs tasks as a worker does: in a forked process, under Airflow's supervisor."""

from typing import Any
from unittest import mock

from airflow.executors.workloads import ExecuteTask
from airflow.sdk.execution_time.supervisor import InProcessTestSupervisor, WatchedSubprocess, supervise_task

from lab.installation import column
from lab.scheduling import HoldingExecutor, schedule

service_subprocess = WatchedSubprocess._service_subprocess


def service_briefly(self: WatchedSubprocess, max_wait_time: float, **options: Any) -> int | None:
    """The supervisor otherwise idles for 5 s when a task's sockets close just before it exits."""
    return service_subprocess(self, min(max_wait_time, 0.02), **options)


def run_task(workload: ExecuteTask) -> list[str]:
    """Run one task, and return the paths that it requested from the API server."""
    paths: list[str] = []
    client = InProcessTestSupervisor._api_client()
    client.event_hooks["request"].append(lambda request: paths.append(request.url.path))
    with mock.patch.object(WatchedSubprocess, "_service_subprocess", service_briefly):
        supervise_task(
            ti=workload.ti,
            bundle_info=workload.bundle_info,
            dag_rel_path=workload.dag_rel_path,
            token=workload.token,
            log_path=workload.log_path,
            client=client,
        )
    return paths


class WorkingExecutor(HoldingExecutor):
    """Runs each task to its end as soon as it arrives."""

    def take(self, workload: ExecuteTask) -> None:
        run_task(workload)
        self.running.remove(self.get_workload_key(workload))


def work(loops: int = 3) -> list[str]:
    return schedule(loops, WorkingExecutor())


def returned(task_id: str) -> list[object]:
    query = """
        SELECT json_extract(value, '$')
        FROM xcom_v2 JOIN task_instance ON task_instance.id = task_instance_id
        WHERE task_id = ? AND key = 'return_value'
    """
    return column(query, task_id)
