#!/bin/sh
# Takes a bare Debian or Ubuntu machine to `make demo` or `make test`, by installing the packages that it lacks.
set -eu
cd "$(dirname "$0")/.."

packages="make gcc libc6-dev ocl-icd-opencl-dev"
case ${1:-} in
    demo) ;;
    test) packages="$packages oclgrind libsqlite3-dev openssl" ;;
    *) echo "Usage: sh scripts/bootstrap.sh demo|test" >&2; exit 2 ;;
esac
python3 -c 'import ensurepip' 2>/dev/null || packages="$packages python3-venv"
# Asked for here, since `make` installs a driver only where sudo needs no password.
ls /etc/OpenCL/vendors/*.icd >/dev/null 2>&1 || packages="$packages pocl-opencl-icd"

if ! command -v apt-get >/dev/null; then
    echo "This machine has no apt-get. Install what Debian calls: $packages. Then run: make $1" >&2
    exit 3
fi

missing=
for package in $packages; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
if [ -n "$missing" ]; then
    echo "Installing$missing" >&2
    install="apt-get update -qq && apt-get install -y -qq --no-install-recommends $missing"
    $([ "$(id -u)" -eq 0 ] || echo sudo) env DEBIAN_FRONTEND=noninteractive sh -c "$install" >&2
fi
exec make "$1"
