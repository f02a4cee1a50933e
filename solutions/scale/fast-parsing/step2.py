import hashlib

import slow_store
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, BaseHook, task

MIRROR = slow_store.FAST_DISK / "cafe_feed_mirror"

with DAG("cafe_feed"):

    @task
    def publish_prices():
        host = BaseHook.get_connection("cafe_feed_api").host
        prices = slow_store.read("prices.csv").splitlines()
        print(f"Published {len(prices)} prices to {host}")

    announce = BashOperator(
        task_id="announce",
        bash_command='echo "Prices are in $CURRENCY"',
        env={"CURRENCY": "{{ var.value.cafe_feed_currency }}"},
    )
    publish_prices() >> announce

with DAG("cafe_feed_mirror", schedule="*/5 * * * *", max_active_runs=1):

    @task
    def sync_files():
        """Steps 3 and 4: make MIRROR match the store."""

    sync_files()
