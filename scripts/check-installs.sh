#!/bin/sh
# Installs lwstune outside the checkout in each way that users do, and optimizes a C and a pyopencl program with it:
# from a wheel with no compiler at hand, and from a git URL. The Arm wheel's library runs under qemu.
# Usage: check-installs.sh PYTHON WHEELS, where WHEELS is the folder that `make wheels` fills
set -eu
checkout=$(git rev-parse --show-toplevel)
wheels=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m venv "$work/venv"
cd "$work"
export XDG_CACHE_HOME="$work/cache" PIP_CACHE_DIR="$(venv/bin/pip cache dir 2>/dev/null || echo "$work/pip")"
export POCL_WORK_GROUP_SPECIALIZATION=0 # one compile for all sizes: speed is not the question here
cc "$checkout/examples/plain_app.c" -o plain_app -lOpenCL
./plain_app >wanted

# PoCL itself needs a linker.
mkdir tools
ln -s "$(command -v ld)" tools
without_compiler() { env -u CC PATH="$work/tools" "$@"; }

optimize() {
    "$@" venv/bin/lwstune optimize --mode rapid --total-budget 10 --db tunings.db -- ./plain_app | cmp - wanted
    "$@" venv/bin/lwstune run --no-learn --summary c.json --db tunings.db -- ./plain_app | cmp - wanted
    "$@" venv/bin/python "$checkout/examples/plain_app.py" >wanted.py
    for step in "optimize --mode rapid --total-budget 10" "run --summary python.json"; do
        "$@" venv/bin/lwstune $step --db tunings.db -- venv/bin/python "$checkout/examples/plain_app.py" | cmp - wanted.py
    done
    venv/bin/python - <<'PYTHON'
import json
for name, tuned in {"c.json": 40, "python.json": 100}.items():
    counts = json.load(open(name))
    assert counts["changed"] + counts["kept"] == tuned, (name, counts)
PYTHON
    rm tunings.db
}

without_compiler venv/bin/pip install -q "$wheels"/*"$(uname -m)".whl
without_compiler venv/bin/lwstune tune smoke --mode rapid --db smoke.db
optimize without_compiler
venv/bin/pip uninstall -q -y lwstune

if without_compiler venv/bin/pip install -q --no-cache-dir "$wheels"/*.tar.gz 2>refusal; then
    echo "it installed from source with no compiler" >&2
    exit 1
fi
grep -q 'apt-get install gcc' refusal

venv/bin/pip install -q "git+file://$checkout"
optimize env

# The mock driver reports the size that it got, and the library counts the launch in its journal.
venv/bin/python -m zipfile -e "$wheels"/*aarch64.whl arm
mkdir driver drop-in journal
arm_cc() { aarch64-linux-gnu-gcc -D_GNU_SOURCE -I"$checkout/tuner" -idirafter /usr/include "$@"; }
arm_cc -shared -fPIC -Wl,-soname,libOpenCL.so.1 "$checkout/tests/layer/stand_in.c" -o driver/libOpenCL.so.1
arm_cc -pthread "$checkout/tests/layer/client.c" driver/libOpenCL.so.1 -o client
ln -s ../arm/lwstune/capture/liblwstune.so drop-in/libOpenCL.so.1
LWSTUNE_JOURNAL=journal LWSTUNE_RECORD=1000 \
    qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=drop-in:driver client 1 1 64,4,0 | grep -qx 4
grep -q '"k"' journal/*.jsonl
# Every wheel holds an agent for each other machine. With no words, an agent says how it is used.
venv/bin/python -m zipfile -e "$wheels"/*x86_64.whl x86
for pair in aarch64:aarch64-linux-gnu arm:arm-linux-gnueabihf; do
    agent=x86/lwstune/device/machines/${pair#*:}/lwstune-agent
    chmod +x "$agent"
    "qemu-${pair%:*}" -L "/usr/${pair#*:}" "$agent" 2>&1 | grep -q "lwstune-agent serve"
done
echo "The wheels and the git URL install and work."
