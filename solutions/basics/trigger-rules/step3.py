from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG(dag_id="party_plan_b"):
    bake_cake = BashOperator(task_id="bake_cake", bash_command="echo Baked")
    buy_cake = BashOperator(task_id="buy_cake", bash_command="echo Bought")
    party = BashOperator(task_id="party", bash_command="echo Surprise", trigger_rule="one_success")
    tidy_up = BashOperator(task_id="tidy_up", bash_command="echo Tidy", trigger_rule="all_done")
    # The leaves decide the run's state, and tidy_up succeeds even after a failure.
    party_went_well = EmptyOperator(task_id="party_went_well")

    [bake_cake, buy_cake] >> party >> [tidy_up, party_went_well]
