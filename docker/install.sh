#!/bin/sh
# Usage: install.sh SOURCE TARGET. Makes an environment from SOURCE's lock.txt and wheels.
set -eu
python3 -m venv "$2"
"$2/bin/python" -m pip --isolated install --no-cache-dir --no-index --find-links "$1" \
    --no-deps --require-hashes -r "$1/lock.txt"
"$2/bin/python" -I "$(dirname "$0")/link_libraries.py"
