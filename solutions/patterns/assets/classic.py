from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset


def bash(task_id, command="true", **more):
    return BashOperator(task_id=task_id, bash_command=command, **more)


def feed(kind):
    return Asset(name=f"supplier_{kind}", uri=f"file:///supplier/{kind}.csv")


with DAG("price_import"):
    bash("download_prices") >> bash("publish_prices", outlets=[feed("prices")])

with DAG("stock_import"):
    bash("publish_stock", outlets=[feed("stock")])

with DAG("price_alerts", schedule=feed("prices")):
    bash("send_alerts", "echo Price alerts for {{ dag_run.run_after }}")

with DAG("shop_catalogue", schedule=feed("prices") & feed("stock")):
    bash("build_catalogue")
