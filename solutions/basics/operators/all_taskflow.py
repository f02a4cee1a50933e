import logging
from pathlib import Path

from airflow.sdk import dag, task


@dag
def cafe_closing():
    @task.bash(cwd=".")
    def count_orders():
        return "grep -c , cafe_orders.csv > cafe_count.txt"

    @task
    def add_up_takings():
        orders = Path("cafe_orders.csv").read_text().splitlines()
        Path("cafe_takings.txt").write_text(str(sum(int(order.split(",")[1]) for order in orders)))

    @task(task_id="lock_up")
    def leave():
        logging.getLogger(__name__).info("The door is locked.")

    count_orders() >> add_up_takings() >> leave()


cafe_closing()
