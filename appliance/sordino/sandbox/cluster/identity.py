"""A cluster member's identity file, which holds its key, its certificate and the authority's certificate."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from sordino._verify.text import decode_saved
from sordino.errors import SordinoError
from sordino.home import nameless_file

COORDINATOR = "coordinator"
SCHEDULER = "scheduler"
WORKER = "worker:"
_BLOCK = re.compile(r"-----BEGIN [A-Z ]+-----.*?-----END [A-Z ]+-----", re.S)


def cluster_keys_folder(home: Path) -> Path:
    return home / "keys/cluster"


def worker_certificate_path(home: Path, name: str) -> Path:
    """Return the path of a worker's registered certificate. The coordinator accepts no other for that name."""
    return cluster_keys_folder(home) / "workers" / f"{name}.crt"


def common_name(peer: ssl.SSLObject | ssl.SSLSocket) -> str:
    subject = (peer.getpeercert() or {}).get("subject", ())
    return next((str(part[0][1]) for part in subject if part[0][0] == "commonName"), "")


@dataclass(frozen=True)
class Identity:
    path: Path
    descriptor: int  # Of a copy in plain ASCII, since OpenSSL reads only from files.

    @property
    def file(self) -> str:
        return f"/proc/self/fd/{self.descriptor}"

    def context(self, server: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False  # A certificate names a role, which each end checks, and not a host.
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.file)
        context.load_cert_chain(self.file, password=lambda: "")
        return context


def read_identity(path: Path) -> Identity:
    try:
        with path.open("rb") as file:
            blocks = _BLOCK.findall(decode_saved(file.read(1 << 16)))
        identity = Identity(path, nameless_file("\n".join([*blocks, ""]).encode("ascii")))
        identity.context(server=True)
    except (OSError, UnicodeError) as error:
        cause = "it is not a key with its certificates" if isinstance(error, ssl.SSLError) else error.args[-1]
        raise SordinoError(f"cannot use {path}: {cause}. `sordino cluster init` makes such files.") from None
    return identity
