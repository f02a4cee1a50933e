"""Runs a scenario on real Airflow and returns plain data. Only `engine` imports Airflow."""

from daglings.warm.service import Service

AIRFLOW = Service("airflow", "daglings.runtime.engine")
