import pendulum
from airflow.sdk import BaseNotifier, dag, task
from harbour_services import download_tides, page_on_call, update_website


class Pager(BaseNotifier):
    def notify(self, context):
        page_on_call(f"{context['task'].task_id}:\n{context['exception']}")


POLICY = {"retries": 2, "retry_delay": pendulum.duration(minutes=10)}


@dag(default_args={**POLICY, "on_failure_callback": Pager()})
def tide_forecast():
    @task
    def fetch_tides():
        try:
            download_tides()
        except ConnectionError as error:
            raise RuntimeError("No tides today") from error

    fetch_tides() >> task(update_website, task_id="publish_tides")()


tide_forecast()
