#!/bin/sh
# Runs a 64-bit Arm program under qemu, on Debian's arm64 OpenCL loader and PoCL: a board without a board.
# The first use downloads them (90 MB) into build/arm-board, or into the folder that LWSTUNE_ARM_BOARD names.
# It needs Debian, qemu-user and gcc-aarch64-linux-gnu, and no root.
#
# Usage: arm-board.sh PROGRAM [ARGUMENT...]    runs it, with this environment; options for qemu may come first
#        arm-board.sh cc ARGUMENT...           compiles for the board, where -lOpenCL is found
set -eu
[ $# -gt 0 ] || { echo "usage: arm-board.sh PROGRAM [ARGUMENT...], or arm-board.sh cc ARGUMENT..." >&2; exit 2; }
for tool in apt-get qemu-aarch64 aarch64-linux-gnu-gcc; do
    command -v $tool >/dev/null || { echo "no $tool; on Debian, install qemu-user and gcc-aarch64-linux-gnu" >&2; exit 2; }
done
board=$(realpath -m "${LWSTUNE_ARM_BOARD:-$(dirname "$0")/../build/arm-board}")
root=$board/root
libraries=$root/usr/lib/aarch64-linux-gnu:$root/lib/aarch64-linux-gnu

# With a state of its own, apt sees nothing installed, and leaves the machine's packages alone.
arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State="$board/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$board/apt" -o Debug::NoLocking=1 "$@"
}

unpack() {
    mkdir -p "$board/apt/lists/partial" "$board/apt/archives/partial" "$board/bin" "$board/vendors"
    arm_apt update
    arm_apt install -y --download-only --no-install-recommends pocl-opencl-icd ocl-icd-libopencl1
    for package in "$board"/apt/archives/*.deb; do
        dpkg -x "$package" "$root"
    done
    rm -rf "$board/apt"
    # Newer releases keep everything in /usr, and leave this link to a package that we do not need.
    [ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
    ln -sf libOpenCL.so.1 "$root/usr/lib/aarch64-linux-gnu/libOpenCL.so"
    # PoCL links each kernel by running `ld`, which starts outside qemu.
    cat >"$board/bin/ld" <<'SCRIPT'
#!/bin/sh
exec aarch64-linux-gnu-ld "$@" -L"$(dirname "$(aarch64-linux-gnu-gcc -print-libgcc-file-name)")" -L/usr/aarch64-linux-gnu/lib
SCRIPT
    chmod +x "$board/bin/ld"
    cp "$root"/etc/OpenCL/vendors/*.icd "$board/vendors"
}

mkdir -p "$board"
(
    flock 9
    ls "$board"/vendors/*.icd >/dev/null 2>&1 || unpack >&2
) 9>"$board/lock"

if [ "$1" = cc ]; then
    shift
    ln -sf "$root/usr/lib/aarch64-linux-gnu/libOpenCL.so" "$board/bin/libOpenCL.so"
    exec aarch64-linux-gnu-gcc -L"$board/bin" "$@"
fi
export PATH="$board/bin:$PATH" OCL_ICD_VENDORS="$board/vendors" POCL_CACHE_DIR="${POCL_CACHE_DIR:-$board/pocl-cache}"
exec qemu-aarch64 -L "$root" -E LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries" "$@"
