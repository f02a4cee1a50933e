#!/usr/bin/env bash
# Deletes old history from Airflow's metadata database. Cron runs it every night.
set -euo pipefail

# Step 1: work out the cutoff from RETENTION_DAYS, and run `airflow db clean`.

# Steps 2 to 4 each add something to that command.
