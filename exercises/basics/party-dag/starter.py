from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG(dag_id="surprise_party"):
    pick_date = EmptyOperator(task_id="pick_date")
    # Step 1: add the other four tasks.

    # Steps 2 and 3: draw the arrows.

    # Step 4: add the food.
