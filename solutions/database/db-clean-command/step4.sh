#!/usr/bin/env bash
# Deletes old history from Airflow's metadata database. Cron runs it every night.
set -euo pipefail

retention_days="${RETENTION_DAYS:-30}"
if ! [ "$retention_days" -gt 0 ]; then
    echo "RETENTION_DAYS must be a whole number above 0" >&2
    exit 2
fi
cutoff=$(date -u -d "$retention_days days ago" -Iseconds)

airflow db clean \
    --clean-before-timestamp "$cutoff" \
    --skip-archive \
    --error-on-cleanup-failure \
    --yes \
    "$@"

# Earlier cleanups may have left archives.
if [[ " $* " != *" --dry-run "* ]]; then
    airflow db drop-archived --yes
fi
