"""Runs tasks as a worker does: in a forked process, under Airflow's supervisor."""

from airflow.executors.workloads import ExecuteTask
from airflow.sdk.execution_time.supervisor import InProcessTestSupervisor, supervise_task

from lab.installation import column
from lab.scheduling import HoldingExecutor, schedule


class WorkingExecutor(HoldingExecutor):
    """Runs each task to its end as soon as it arrives."""

    def take(self, workload: ExecuteTask) -> None:
        supervise_task(
            ti=workload.ti,
            bundle_info=workload.bundle_info,
            dag_rel_path=workload.dag_rel_path,
            token=workload.token,
            log_path=workload.log_path,
            client=InProcessTestSupervisor._api_client(),
        )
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
