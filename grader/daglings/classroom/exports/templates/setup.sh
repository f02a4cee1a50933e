#!/usr/bin/env bash
# Gradescope runs this once, to build the image.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -qq python3 python3-venv libseccomp2 tzdata

# Students' code runs as the user `nobody`, who must be able to read Python but nothing of Gradescope's.
umask 022
UV_PYTHON_INSTALL_DIR=/opt/daglings-python PATH=/usr/bin:/bin sh /autograder/source/grader/install.sh /opt/daglings
