from pathlib import Path

from airflow.sdk import PokeReturnValue, dag, task


@dag(default_args={"retries": 2})
def flower_prices():
    @task.sensor(poke_interval=600, timeout=1800, mode="reschedule")
    def wait_for_prices():
        path = Path("flower_prices.csv")
        return PokeReturnValue(is_done=path.exists(), xcom_value=str(path))

    @task
    def load_prices(name):
        print(Path(name).read_text())

    load_prices(wait_for_prices())


flower_prices()
