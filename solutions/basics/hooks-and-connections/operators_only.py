from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("library_members"):
    GenericTransfer(
        task_id="copy_members",
        source_conn_id="library_desk",
        sql="SELECT id, name, town FROM members",
        destination_conn_id="library_reports",
        destination_table="members",
        preoperator="DELETE FROM members",
    ) >> SQLExecuteQueryOperator(
        task_id="count_members",
        conn_id="library_desk",
        sql="SELECT COUNT(*) FROM members",
        handler=lambda cursor: cursor.fetchone()[0],
    )
