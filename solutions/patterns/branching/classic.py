from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import BranchPythonOperator
from airflow.sdk import DAG, Param, TriggerRule


def choose(amount):
    amount = float(amount)
    wanted = {
        "pay_now": 0 < amount <= 100,
        "ask_manager": amount > 100,
        "check_fraud": amount >= 1000,
    }
    return [task_id for task_id, is_wanted in wanted.items() if is_wanted]


with DAG("refund_routing", params={"amount": Param(40, type="number", minimum=0)}):
    route = BranchPythonOperator(
        task_id="route",
        python_callable=choose,
        op_args=["{{ params.amount }}"],
    )
    tell = BashOperator(
        task_id="tell_customer",
        bash_command="echo Told",
        trigger_rule=TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
    )
    for name in ("pay_now", "ask_manager", "check_fraud"):
        route >> BashOperator(task_id=name, bash_command="true") >> tell
