import json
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

    known = json.loads(Variable.get("mirrored", default="{}"))
    listing = slow_store.list_dags()
    for name in known.keys() - listing.keys():
        Path("cafe_feed_mirror", name).unlink()
    for name, _ in listing.items() - known.items():
        target = Path("cafe_feed_mirror", name)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(slow_store.read(name).decode())
    Variable.set("mirrored", json.dumps(listing))


with DAG("cafe_feed"):
    host = "{{ conn.cafe_feed_api.host }}"
    PythonOperator(task_id="publish_prices", python_callable=publish, op_args=[host])
    PythonOperator(task_id="announce", python_callable=announce)

with DAG("cafe_feed_mirror", schedule="*/5 * * * *", max_active_runs=1):
    PythonOperator(task_id="sync_files", python_callable=sync)
