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


def fetch(name):
    path = MIRROR / name
    path.parent.mkdir(parents=True, exist_ok=True)
    # A rename is all or nothing, so the DAG processor never reads half a file.
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(slow_store.read(name))
    partial.replace(path)


with DAG("cafe_feed_mirror", schedule="*/5 * * * *", max_active_runs=1):

    @task
    def sync_files():
        listing = slow_store.list_dags()
        if not listing:
            raise ValueError("The store lists no DAG files, so the mirror is left as it is.")
        for name in listing:
            fetch(name)
        for path in list(MIRROR.rglob("*")):
            if path.is_file() and path.relative_to(MIRROR).as_posix() not in listing:
                path.unlink()

    sync_files()
