#!/usr/bin/env bash
# Deletes old history from Airflow's metadata database. Cron runs it every night.
set -euo pipefail

retention_days="${RETENTION_DAYS:-30}"
cutoff=$(date -u -d "$retention_days days ago" -Iseconds)

airflow db clean \
    --clean-before-timestamp "$cutoff" \
    --skip-archive \
    --yes \
    "$@"
