#!/bin/sh
# Usage: sh install.sh ENVIRONMENT [lab]
# Installs the grader beside this script into a new virtual environment, on a Python that it is tested on.
set -eu
grader=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
environment=$(cd "$1" && pwd)
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
cd "$tools"  # Away from any student's files, which could configure the installers.

python3 -m venv uv
uv/bin/pip install --quiet uv==0.14.0
# uv downloads a Python only if the machine has none in this range.
uv/bin/uv venv --quiet --allow-existing --python '>=3.11,<3.14' "$environment"
uv/bin/uv pip install --quiet --compile-bytecode --link-mode copy --python "$environment" \
  --reinstall-package daglings "$grader${2:+[$2]}"
