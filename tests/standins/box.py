"""What the scripted stand-ins for E2B's and Modal's SDKs share: a local sandbox that has none of the host's files."""

import os
import subprocess

_EMPTY = [
    "bwrap",
    "--unshare-all",
    "--uid",
    "1000",
    "--die-with-parent",
    "--clearenv",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
]
_EMPTY += [word for name in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", name, name)]


def start(*command):
    pipe = subprocess.PIPE
    return subprocess.Popen([*_EMPTY, "--setenv", "PATH", "/usr/bin", *command], stdin=pipe, stdout=pipe, bufsize=0)


def pieces(process):
    return iter(lambda: os.read(process.stdout.fileno(), 5000), b"")


def feed(process, data):
    while data:
        data = data[process.stdin.write(data) :]
