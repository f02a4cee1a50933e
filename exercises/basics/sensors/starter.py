from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, task

with DAG(dag_id="flower_prices"):
    # Add the sensor here.

    @task
    def load_prices():
        prices = Path("flower_prices.csv").read_text().splitlines()
        print(f"Loaded {len(prices)} prices")
        # Left in place, today's list would pass for tomorrow's.
        Path("flower_prices.csv").replace("flower_prices_loaded.csv")

    load_prices()
