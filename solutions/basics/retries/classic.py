import harbour_services
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

dag = DAG("tide_forecast")


def step(task_id, function):
    return PythonOperator(
        task_id=task_id,
        python_callable=function,
        retries=2,
        retry_delay=600,
        on_failure_callback=[lambda _: harbour_services.page_on_call(f"Look at {task_id}")],
        dag=dag,
    )


fetch = step("fetch_tides", harbour_services.download_tides)
fetch >> step("publish_tides", harbour_services.update_website)
