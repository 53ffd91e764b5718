"""Other people's implementations of the standards that our evidence follows."""

import os
import shutil
from pathlib import Path

from .cache import PartError, cached, run
from .environments import venv

GOPATH = Path("/usr/share/gocode")  # Where Debian's packages put Go source.


def python_checkers():
    """Return a Python that has scitt-cose, securesystemslib and in-toto's bindings, and none of our code."""
    wanted = ("scitt-cose==0.5.0", "securesystemslib[crypto]==1.6.0", "in-toto-attestation==0.9.3")
    return venv("checkers", wanted) / "bin/python"


def go_checker(source):
    """Return the program built, offline, from one Go file that imports `golang.org/x/mod/sumdb`."""
    if not shutil.which("go") or not (GOPATH / "src/golang.org/x/mod/sumdb").is_dir():
        raise PartError(f"cannot build {source.name}: install the packages golang-go and golang-golang-x-mod-dev")

    def build(directory):
        settings = ("GO111MODULE=off", f"GOPATH={GOPATH}", f"GOCACHE={directory / 'objects'}", "CGO_ENABLED=0")
        run(f"build {source.name}", "env", *settings, "GOFLAGS=", "go", "build", "-o", directory / "checker", source)
        shutil.rmtree(directory / "objects")

    return cached("go-checker", (source.read_text(), os.path.realpath(shutil.which("go"))), build) / "checker"


def card_checkers():
    """Return a Python that has jwcrypto, rfc8785 and the A2A project's own SDK."""
    return venv("cards", ("jwcrypto==1.6.4", "rfc8785==0.1.4", "a2a-sdk[signing]==1.4.1")) / "bin/python"


def schemathesis():
    return venv("schemathesis", ("schemathesis==4.32.5",)) / "bin/schemathesis"


def openid_provider():
    return venv("openid", ("oidc-provider-mock==0.3.4",)) / "bin/oidc-provider-mock"
