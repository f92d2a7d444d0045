#!/bin/sh
# Builds the source archive, and from it wheels for x86-64 and 64-bit Arm Linux, whichever of them this machine is.
# Zig's C compiler links against an old glibc's symbols, so the wheels do not depend on this machine's.
# Usage: build-wheels.sh PYTHON FOLDER, where PYTHON has the packages build and ziglang
set -eu
python=$("$1" -c 'import sys; print(sys.executable)')
zig=$("$python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
glibc=17
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$python" -m build -q --sdist -o "$work" "$(dirname "$0")/.."
for machine in x86_64 aarch64; do
    # -z defs: a function that only a newer glibc has must fail here, and not on the user's machine.
    CC="'$zig' cc -target $machine-linux-gnu.2.$glibc" CFLAGS="-g0 -funwind-tables" LDFLAGS="-Wl,-z,defs" \
        "$python" -m pip wheel -q --no-deps --no-cache-dir -w "$2" "$work"/*.tar.gz \
        --config-settings="--build-option=--plat-name=manylinux_2_${glibc}_$machine"
done
mv "$work"/*.tar.gz "$2"
