from datetime import datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

NEEDS = {
    "pick_date": [],
    "invite_guests": ["pick_date"],
    "bake_cake": ["pick_date"],
    "decorate": ["pick_date"],
    "count_replies": ["invite_guests"],
    "order_pizza": ["count_replies"],
    "all_ready": ["bake_cake", "decorate", "order_pizza"],
    "shout_surprise": ["all_ready"],
}

party = DAG("surprise_party", start_date=datetime(2030, 1, 1), schedule="@yearly")
for name, needs in NEEDS.items():
    EmptyOperator(task_id=name, dag=party).set_upstream([party.get_task(need) for need in needs])
