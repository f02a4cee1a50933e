from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

HOTELS = ["lisbon", "porto"]
START = datetime(2025, 1, 1)

with DAG("hotel_warehouse", start_date=START, schedule="@daily"):
    export = BashOperator(task_id="export_bookings", bash_command="echo exporting")
    load = BashOperator(task_id="load_bookings", bash_command="echo loading")
    export >> load

for hotel in HOTELS:
    with DAG(f"hotel_report_{hotel}", start_date=START, schedule="@daily"):
        wait = ExternalTaskSensor(
            task_id="wait_for_bookings",
            external_dag_id="hotel_warehouse",
            external_task_id="load_bookings",
            poke_interval=30,
            timeout=6 * 60 * 60,
            pool="hotel_sensors",
        )
        report = BashOperator(task_id="build_report", bash_command=f"echo report for {hotel}")
        wait >> report
