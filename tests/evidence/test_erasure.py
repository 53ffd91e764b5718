"""An erasure that is killed is finished by the next command."""

import json
import shutil
import signal

import pytest

from harness import BIN, Site, task
from made_up import all_text, exported, with_sink

WORDS = "PERSONAL-WORDS"


@pytest.fixture(scope="module")
def worked(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("worked"))
    with_sink(site)
    assert site.run(task("a", f"echo {WORDS}; touch a"), task("b", "touch b", kind="artifact")).code == 0
    run = site.records("run.started")[0]["run"]
    for folder in (site.state / "recall" / run, site.state / "artifacts" / run / ".store"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "copy").write_text(WORDS)
    return site


def copy_of(worked, folder):
    site = Site(folder)
    for name in ("state", "vault"):
        shutil.copytree(worked.folder / name, folder / name)
    assert site.sordino("status").code == 0
    return site


def killed_erase(site, call, nth):
    """Return whether the command reached that system call, and so was killed."""
    options = ["-o", "/dev/null", "-e", f"inject=/^{call}:signal=KILL:when={nth}"]
    return site.call("strace", *options, BIN / "sordino", "erase", "latest").code == -signal.SIGKILL


@pytest.mark.parametrize(("call", "most"), [("rename", 99), ("unlinkat", 2)])
@pytest.mark.slow
def test_at_every_kill_point_the_log_and_the_texts_agree(worked, tmp_path, call, most):
    outcomes = []
    for nth in range(1, most + 1):
        site = copy_of(worked, tmp_path / str(nth))
        if not killed_erase(site, call, nth):
            break
        assert site.sordino("keys", "public").code == 0
        outcomes.append(erased := bool(site.records("content.erased")))
        assert (WORDS in all_text(site.state), WORDS in exported(site)[1]) == (not erased, not erased), nth
        assert site.sordino("ship").code == 0
        assert (WORDS in all_text(site.folder / "vault")) == (not erased)
    assert outcomes.count(True) >= 2


def test_one_that_an_earlier_release_left_and_shipped_is_finished_too(worked, tmp_path):
    """That release kept no note of what was finished, and sent the sink the record with the texts."""
    site = copy_of(worked, tmp_path)
    [content] = (site.state / "content").iterdir()
    before = content.read_bytes()
    shutil.move(site.state / "profile.yaml", tmp_path)
    assert site.sordino("erase", "latest").code == 0
    shutil.move(tmp_path / "profile.yaml", site.state)
    content.write_bytes(before)
    assert WORDS not in exported(site)[1]
    assert site.sordino("ship").code == 0 and WORDS in all_text(tmp_path / "vault")
    (site.state / "erasures-finished").unlink()
    [cursor] = site.state.glob("sinks/vault.*")
    cursor.write_text(json.dumps(json.loads(cursor.read_text()) | {"erasures_checked": False, "erased": {}}))
    assert site.sordino("show", "latest", "a", "--json").json["prompt"] == "[erased]"
    assert site.sordino("ship").code == 0
    assert WORDS not in all_text(site.state) + all_text(tmp_path / "vault")
    assert site.sordino("restore", "vault", "-o", tmp_path / "back", "--key", site.key).code == 0
