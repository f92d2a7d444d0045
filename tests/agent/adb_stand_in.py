"""A STAND-IN for the `adb` command. No phone and no adbd is behind it: its devices are shells of this machine.

It follows adb's source (client/commandline.cpp, transport.cpp and daemon/shell_service.cpp) in what lwstune relies on:
how a device is chosen, the messages and status 1 where none can be used, words joined with no quoting, one socket for
a raw shell's input and output, the shell's status or 128 plus its signal, and 255 when the device goes away.

Usage: adb_stand_in.py FOLDER [-s SERIAL] shell -T WORD...
Each FOLDER/SERIAL is a device. Its `state` is device, offline, unauthorized, or android6, which has no shell protocol.
Its `environment` is read by each shell. Removing `state` unplugs it.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

REFUSALS = {
    "offline": "adb: device offline",
    "android6": "error: device only supports allocating a pty",
    "unauthorized": "adb: device unauthorized.\nThis adb server's $ADB_VENDOR_KEYS is not set\n"
    "Try 'adb kill-server' if that seems wrong.\nOtherwise check for a confirmation dialog on your device.",
}


def choose(folder, serial):
    devices = [name for name in os.listdir(folder) if os.path.exists(f"{folder}/{name}/state")]
    if serial and serial not in devices:
        sys.exit(f"adb: device '{serial}' not found")
    if not serial and len(devices) != 1:
        sys.exit("adb: more than one device/emulator" if devices else "adb: no devices/emulators found")
    device = f"{folder}/{serial or devices[0]}"
    with open(f"{device}/state") as state:
        return device, REFUSALS.get(state.read())


def pass_input(ours):
    with suppress(OSError):
        while chunk := os.read(0, 1 << 16):
            ours.sendall(chunk)
        ours.shutdown(socket.SHUT_WR)


def watch_cable(device, shell):
    while os.path.exists(f"{device}/state"):
        time.sleep(0.01)
    shell.send_signal(signal.SIGHUP)
    os._exit(255)


def main(folder, *words):
    serial = os.environ.get("ANDROID_SERIAL")
    if words[0] == "-s":
        serial, words = words[1], words[2:]
    assert words[:2] == ("shell", "-T"), "the stand-in knows nothing else"
    device, refusal = choose(folder, serial)
    if refusal:
        sys.exit(refusal)
    ours, theirs = socket.socketpair()
    for number in signal.SIGINT, signal.SIGQUIT:  # adbd's children inherit nothing from the client
        signal.signal(number, lambda *_: None)
    environment = {"PATH": os.defpath, "TMPDIR": f"{device}/tmp"}
    command = ["/bin/sh", "-c", f". {device}/environment; {' '.join(words[2:])}"]
    shell = subprocess.Popen(command, stdin=theirs, stdout=theirs, env=environment, cwd="/", start_new_session=True)
    theirs.close()
    threading.Thread(target=pass_input, args=(ours,), daemon=True).start()
    threading.Thread(target=watch_cable, args=(device, shell), daemon=True).start()
    with suppress(OSError):
        while chunk := ours.recv(1 << 16):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    ours.close()
    status = shell.wait()
    os._exit(status if status >= 0 else 128 - status)


main(*sys.argv[1:])
