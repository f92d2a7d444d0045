#!/bin/sh
# Installs the committed tree outside the checkout, from a wheel and from a git URL, and tunes with each.
# Usage: check-installs.sh PYTHON
set -eu
checkout=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m venv "$work/venv"
cd "$work"
venv/bin/pip wheel -q --no-deps -w wheels "git+file://$checkout"
for origin in wheels/*.whl "git+file://$checkout"; do
    venv/bin/pip install -q "$origin"
    venv/bin/lwstune tune smoke --mode rapid --force --db tunings.db
    venv/bin/pip uninstall -q -y lwstune
done
