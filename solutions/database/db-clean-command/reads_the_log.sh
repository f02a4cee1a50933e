#!/usr/bin/env bash
set -eo pipefail

cutoff() {
    python -c "
import datetime as d, os
print(d.datetime.now(d.UTC) - d.timedelta(days=int(os.getenv('RETENTION_DAYS', 30))))"
}

options=(--tables dag_run,log --batch-size 500 --skip-archive)
case "${1:-}" in
    --dry-run) options+=(--dry-run) ;;
    "") ;;
    *) echo "usage: $0 [--dry-run]" >&2; exit 64 ;;
esac

echo "delete rows" | airflow db clean "${options[@]}" --clean-before-timestamp="$(cutoff)" 2>&1 |
    tee clean.log
! grep -q "not cleaned" clean.log
