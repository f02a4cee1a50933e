from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, task

with DAG(dag_id="flower_prices"):
    wait_for_prices = FileSensor(
        task_id="wait_for_prices",
        fs_conn_id="flower_inbox",
        filepath="flower_prices.csv",
        poke_interval=timedelta(minutes=10),
        timeout=timedelta(minutes=30),
    )

    @task
    def load_prices():
        prices = Path("flower_prices.csv").read_text().splitlines()
        print(f"Loaded {len(prices)} prices")
        # Left in place, today's list would pass for tomorrow's.
        Path("flower_prices.csv").replace("flower_prices_loaded.csv")

    wait_for_prices >> load_prices()
