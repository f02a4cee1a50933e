"""Learn Apache Airflow 3 by doing."""
