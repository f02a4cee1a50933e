"""A real Airflow over a workspace, started with Airflow's own commands."""
