from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

COMMANDS = {
    "count_orders": "cat cafe_orders.csv | wc -l > cafe_count.txt",
    "add_up_takings": "awk -F, '{ sum += $2 } END { print sum }' cafe_orders.csv > cafe_takings.txt",
    "lock_up": "echo 'The door is locked'",
}

dag = DAG("cafe_closing", default_args={"cwd": "."})
*jobs, lock_up = (BashOperator(task_id=name, bash_command=COMMANDS[name], dag=dag) for name in COMMANDS)
lock_up << jobs
