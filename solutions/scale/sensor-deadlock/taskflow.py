from datetime import datetime, timedelta

from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import dag, task


@dag(start_date=datetime(2025, 1, 1), schedule="0 0 * * *")
def hotel_warehouse():
    @task
    def export_bookings():
        print("exporting")

    @task
    def load_bookings():
        print("loading")

    export_bookings() >> load_bookings()


def report_dag(hotel):
    @dag(dag_id=f"hotel_report_{hotel}", start_date=datetime(2025, 1, 1), schedule="0 0 * * *")
    def hotel_report():
        @task
        def build_report():
            print("report for", hotel)

        # With no task id, the sensor watches the whole run.
        whole_run = ExternalTaskSensor(
            task_id="wait_for_bookings",
            external_dag_id="hotel_warehouse",
            failed_states=["failed"],
            mode="reschedule",
            poke_interval=timedelta(minutes=5),
        )
        whole_run >> build_report()

    return hotel_report()


hotel_warehouse()
report_dag("lisbon")
report_dag("porto")
