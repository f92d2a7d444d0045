#!/bin/sh
# Makes sure that some OpenCL device launches a kernel, providing a CPU one if none does.
# Usage: ensure-device.sh BIN, where BIN is the virtual environment's bin folder.
bin=$1

works() {
    # Exit status 3 is "no working device". Any other error is the user's to read.
    message=$("$bin/lwstune" devices --probe 2>&1) && return 0
    [ $? -eq 3 ] || { echo "$message" >&2; exit 2; }
    return 1
}

works && exit 0

if command -v apt-get >/dev/null; then
    install="apt-get update && apt-get install -y pocl-opencl-icd"
elif command -v dnf >/dev/null; then
    install="dnf install -y pocl"
elif command -v pacman >/dev/null; then
    install="pacman -S --noconfirm pocl"
fi

if [ -n "$install" ]; then
    echo "No OpenCL device works, so trying to install PoCL, a CPU one." >&2
    if [ "$(id -u)" -eq 0 ]; then
        DEBIAN_FRONTEND=noninteractive sh -c "$install" >&2
    elif sudo -n true 2>/dev/null; then
        sudo -n sh -c "$install" >&2
    fi
    works && exit 0
fi

echo "Trying PoCL from pip." >&2
"$bin/python" -m pip install -q 'pyopencl[pocl]' >&2 && works && exit 0
# Left in place, a runtime that cannot launch could be chosen over the one installed next.
"$bin/python" -m pip uninstall -q -y pocl-binary-distribution >/dev/null 2>&1

echo "$message" >&2
if [ -n "$install" ]; then
    echo "Run this, then try again:  sudo sh -c '$install'" >&2
fi
exit 3
