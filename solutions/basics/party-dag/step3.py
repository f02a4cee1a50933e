from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG(dag_id="surprise_party"):
    pick_date = EmptyOperator(task_id="pick_date")
    invite_guests = EmptyOperator(task_id="invite_guests")
    bake_cake = EmptyOperator(task_id="bake_cake")
    decorate = EmptyOperator(task_id="decorate")
    shout_surprise = EmptyOperator(task_id="shout_surprise")

    pick_date >> [invite_guests, bake_cake, decorate] >> shout_surprise
