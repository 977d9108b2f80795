#!/bin/sh
# check.sh PYTHON REQUIREMENT: installs fastmc, without extras, in a fresh environment, and runs user.py there.
set -eu
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
unset PYTHONPATH
"$1" -m venv --without-pip "$home/venv"
"$1" -m pip --python "$home/venv" --quiet --disable-pip-version-check install --no-compile "$2"
cp "$(dirname "$0")/user.py" "$home"
cd "$home"
venv/bin/python user.py
