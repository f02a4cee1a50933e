#!/bin/sh
days=$RETENTION_DAYS
[ -n "$days" ] || days=30
midnight=`date --date="-$days day" +%F`

if [ "$1" = "--dry-run" ]; then
    exec airflow db clean --dry-run --clean-before-timestamp $midnight
fi

airflow db clean -y --error-on-cleanup-failure --clean-before-timestamp $midnight
status=$?
airflow db drop-archived -y
[ $status -eq 0 ] || echo "The cleanup failed" > /dev/stderr
exit $status
