import hashlib
import os
from pathlib import Path

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Variable


def publish(host):
    from slow_store import read

    print("Published", len(read("prices.csv").splitlines()), "prices to", host)


def announce():
    print("Prices are in", Variable.get("cafe_feed_currency"))


def sync():
    import slow_store

    mirror, present = slow_store.FAST_DISK / "cafe_feed_mirror", {}
    for folder, _, files in os.walk(mirror):
        for path in (Path(folder, file) for file in files):
            present[os.path.relpath(path, mirror)] = hashlib.md5(path.read_bytes()).hexdigest()
    listing = slow_store.list_dags()
    assert listing
    for name in present.keys() - listing.keys():
        (mirror / name).unlink()
    for name, _ in listing.items() - present.items():
        target = mirror / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(slow_store.read(name).decode())


with DAG("cafe_feed"):
    host = "{{ conn.cafe_feed_api.host }}"
    published = PythonOperator(task_id="publish_prices", python_callable=publish, op_args=[host])
    published >> PythonOperator(task_id="announce", python_callable=announce)

with DAG("cafe_feed_mirror", schedule="*/5 * * * *", max_active_runs=1, default_args={"retries": 1}):
    PythonOperator(task_id="sync_files", python_callable=sync)
