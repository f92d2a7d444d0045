#!/bin/sh
# Real ssh to a board that is this machine, with no port: sshd serves one connection on its standard streams.
# The first use downloads Debian's sshd into build/sshd, or into the folder that LWSTUNE_SSHD names. Installing it
# would start a server. FOLDER gets the keys and the board's home; FOLDER/environment, if there, is read at each login.
#
# Usage: LWSTUNE_SSH="sh ssh-board.sh FOLDER [MILLISECONDS]" lwstune devices --on ssh:board
#        MILLISECONDS are added to each round trip.
set -eu
here=$(realpath "$(dirname "$0")")
board=$(realpath -m "$1")
shift
relay=
case ${1:-} in [0-9]*) relay="python3 $here/slow-link.py $1" && shift ;; esac
sshd=$(realpath -m "${LWSTUNE_SSHD:-$here/../build/sshd}")

unpack() {
    (cd "$sshd" && apt-get download -qq openssh-server libwrap0 libnss-wrapper)
    for package in "$sshd"/*.deb; do
        dpkg -x "$package" "$sshd"
    done
}

# sshd finds its users in these two files, so the machine's own stay as they are.
set_up() {
    mkdir -p "$board/home"
    touch "$board/environment"
    for key in host_key user_key; do
        ssh-keygen -q -t ed25519 -N '' -f "$board/$key"
    done
    printf '%s\n' "user:x:$(id -u):$(id -g)::$board/home:/bin/sh" "sshd:x:65533:65533::/:/bin/false" >"$board/passwd"
    echo "user:x:$(id -g):" >"$board/group"
    echo "* $(cat "$board/host_key.pub")" >"$board/known_hosts"
    cat >"$board/sshd_config" <<CONFIG
HostKey $board/host_key
AuthorizedKeysFile $board/user_key.pub
AuthenticationMethods publickey
StrictModes no
ForceCommand . $board/environment; eval "\$SSH_ORIGINAL_COMMAND"
CONFIG
}

mkdir -p "$sshd" "$board"
(
    flock 9
    [ -x "$sshd/usr/sbin/sshd" ] || unpack >&2
    [ -f "$board/sshd_config" ] || set_up >&2
    [ "$(id -u)" -ne 0 ] || mkdir -p /run/sshd # root's sshd insists on this empty folder
) 9>"$sshd/lock" </dev/null

libraries=$(dirname "$(find "$sshd" -name libnss_wrapper.so)")
server="env LD_LIBRARY_PATH=$libraries LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$board/passwd"
server="$server NSS_WRAPPER_GROUP=$board/group $sshd/usr/sbin/sshd -i -f $board/sshd_config -E $board/log"
exec ssh -F /dev/null -l user -i "$board/user_key" -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes \
    -o UserKnownHostsFile="$board/known_hosts" -o KexAlgorithms=curve25519-sha256 -o ProxyCommand="$relay $server" "$@"
