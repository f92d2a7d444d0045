#!/bin/sh
# Runs a command with one other OpenCL driver as the only one. Debian on x86-64 only.
# The driver is unpacked in a folder of its own, so that it never becomes another program's default.
# Usage: other-driver.sh intel|rusticl COMMAND...
set -eu
driver=$1
shift
home=${LWSTUNE_DRIVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/lwstune-drivers}/$driver

if [ ! -d "$home/vendors" ]; then
    mkdir -p "$home"
    case $driver in
    intel)
        python3 -m venv "$home"
        "$home/bin/pip" install -q intel-opencl-rt intel-cmplr-lib-rt
        library=$home/lib/libintelocl.so
        ;;
    rusticl)
        (cd "$home" && apt-get download -qq mesa-opencl-icd && dpkg -x mesa-opencl-icd_*.deb .)
        library=$(find "$home" -name libRusticlOpenCL.so.1)
        ;;
    *)
        echo "unknown driver $driver; give intel or rusticl" >&2
        exit 2
        ;;
    esac
    mkdir "$home/vendors"
    echo "$library" >"$home/vendors/$driver.icd"
fi

unset PYOPENCL_CTX
# The CUDA toolkit's loader needs the final slash.
export OCL_ICD_VENDORS="$home/vendors/" LP_CL=1 RUSTICL_ENABLE=llvmpipe
exec "$@"
