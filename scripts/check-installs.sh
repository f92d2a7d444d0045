#!/bin/sh
# Installs the committed tree outside the checkout, from a wheel and from a git URL, and with each tunes the
# smoke suite and optimizes a C program. Then it installs with no C compiler, and records a pyopencl program.
# Usage: check-installs.sh PYTHON
set -eu
checkout=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m venv "$work/venv"
cd "$work"
cc "$checkout/examples/plain_app.c" -o plain_app -lOpenCL
./plain_app > wanted
venv/bin/pip wheel -q --no-deps -w wheels "git+file://$checkout"
for origin in wheels/*.whl "git+file://$checkout"; do
    venv/bin/pip install -q "$origin"
    venv/bin/lwstune tune smoke --mode rapid --force --db tunings.db
    rm tunings.db
    venv/bin/lwstune optimize --total-budget 5 --db tunings.db -- ./plain_app | cmp - wanted
    venv/bin/lwstune run --summary summary.json --db tunings.db -- ./plain_app | cmp - wanted
    grep -q '"missed": 1}' summary.json
    venv/bin/pip uninstall -q -y lwstune
done
CC=/no/such/compiler venv/bin/pip install -q --no-cache-dir "git+file://$checkout"
venv/bin/lwstune layer 2>&1 | grep -q 'install a C compiler'
venv/bin/lwstune record -o recording -- venv/bin/python "$checkout/examples/plain_app.py"
test -f recording/suite.toml
