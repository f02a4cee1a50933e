from pathlib import Path

import pendulum
from airflow.sdk import BaseOperator, chain, dag, task
from airflow.sdk.exceptions import AirflowFailException


class RowCountOperator(BaseOperator):
    def __init__(self, path: str, min_rows: int = 1, **kwargs) -> None:
        super().__init__(**kwargs)
        self._template, self._least = path, min_rows

    def execute(self, context) -> int:
        path = Path(self.render_template(self._template, context))
        _header, *rows = path.read_text().splitlines()
        if len(rows) >= self._least:
            return len(rows)
        raise AirflowFailException("Too few rows")


@task
def download_bookings(ds):
    Path(f"bookings_{ds}.csv").write_text("room,nights\n101,2\n")


@dag(start_date=pendulum.datetime(2025, 1, 1), schedule="@daily")
def booking_checks():
    name = "bookings_{{ logical_date.strftime('%Y-%m-%d') }}.csv"
    chain(download_bookings(), RowCountOperator(task_id="check_bookings", path=name))


booking_checks()
