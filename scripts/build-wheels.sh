#!/bin/sh
# Builds the source archive, and from it wheels for x86-64, 64-bit and 32-bit Arm Linux, whichever this machine is.
# Each holds the agent and the library of the other two as well, for `--on`.
# Zig's C compiler links against an old glibc's symbols, so the wheels do not depend on this machine's.
# Usage: build-wheels.sh PYTHON FOLDER, where PYTHON has the packages build, wheel and ziglang
set -eu
python=$("$1" -c 'import sys; print(sys.executable)')
zig=$("$python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
glibc=17
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m build -q --sdist -o "$work" "$(dirname "$0")/.."
machines="x86_64-linux-gnu aarch64-linux-gnu arm-linux-gnueabihf"

# Runs a command that compiles for the machine named first.
# -z defs: a function that only a newer glibc has must fail here, and not on the user's machine.
compiling_for() {
    target=$1.2.$glibc
    shift
    CC="'$zig' cc -target $target" CFLAGS="-O2 -g0 -funwind-tables" LDFLAGS="-Wl,-z,defs" "$@"
}

for machine in $machines; do
    compiling_for $machine "$python" -m pip wheel -q --no-deps --no-cache-dir -w "$work/$machine" "$work"/*.tar.gz
    "$python" -m zipfile -e "$work/$machine"/*.whl "$work/$machine/files"
done
for machine in $machines; do
    files=$work/$machine/files
    for other in $machines; do
        if [ $other != $machine ]; then
            mkdir -p "$files/lwstune/device/machines/$other"
            cp "$work/$other"/files/lwstune/device/lwstune-agent "$work/$other"/files/lwstune/capture/liblwstune.so \
                "$files/lwstune/device/machines/$other"
        fi
    done
    chmod +x "$files/lwstune/device/lwstune-agent"
    case $machine in arm-*) name=armv7l ;; *) name=${machine%%-*} ;; esac
    sed -i "s/^Tag: .*/Tag: py3-none-manylinux_2_${glibc}_$name/" "$files"/*.dist-info/WHEEL
    mkdir -p "$2"
    "$python" -m wheel pack -d "$2" "$files" >/dev/null
done
mv "$work"/*.tar.gz "$2"
