"""Made-up credentials. They are built here, so that the repository holds nothing that looks like one."""

import random
import string

import forger


def drawn(count, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=count))


TOKEN = "ghp" + "_" + drawn(36)
PASSWORD = "Tr4" + drawn(11, 1)
PLAIN_WORD = "marmalade"  # No pattern could know it for a secret.


def exported(site, *options):
    """Return what the command printed, and all the bytes of a pack that verifies."""
    ran = site.sordino("export", "-o", site.folder / "pack.zip", *options)
    assert ran.code == 0, ran
    assert site.verify(site.folder / "pack.zip").json["verdict"] == "verified"
    return ran, b"".join(forger.members_of(site.folder / "pack.zip").values()).decode(errors="replace")


def all_text(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()).decode(errors="replace")


def with_sink(site, **profile):
    (vault := site.folder / "vault").mkdir(exist_ok=True)
    site.profile(sinks={"vault": {"kind": "folder", "path": "../vault"}}, **profile)
    return vault
