"""The only importer of Airflow. docs/architecture.md lists the internals that each module uses."""
