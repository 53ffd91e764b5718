"""Copies that are used again, folders that are kept between runs, and the files that are collected from a job."""

import os
import subprocess
import time

from sordino.sandbox.layers import collect
from sordino.sandbox.layers.copies import Copies
from sordino.sandbox.layers.kept import DAY, Slot, remove_if_unused


def listing(folder):
    command = ["find", ".", "-printf", r"%p %y %m %l\n", "-type", "f", "-printf", r"%T@\n", "-exec", "cat", "{}", ";"]
    return sorted(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.splitlines())


def test_a_copy_is_used_again_with_nothing_left_of_its_last_use(tmp_path):
    source = tmp_path / "source"
    build = "mkdir -p a/b c d .git && echo 1 > a/b/f && echo 2 > g && echo 3 > c/h && ln -s g link && touch .git/x"
    source.mkdir()
    subprocess.run(["sh", "-c", build], cwd=source, check=True)
    copies = Copies(tmp_path / "copies")
    harms = [
        "cp -p g was; echo 9 > g; touch -r was g",
        "rm -r a; echo file > a; mv c moved; ln -s /usr c",
        "rm g link; mkdir g link; touch g/in; chmod 0 a/b d; mkfifo pipe",
        "ln c/h hard; chmod +x c/h; touch .git/config; mv a/b d",
        "rm -r ./* .git",
    ]
    used = set()
    for harm in [*harms, "true"]:
        with copies.lease(str(source)) as copy:
            assert listing(copy) == listing(source)
            subprocess.run(["sh", "-c", harm], cwd=copy, check=True)
            used.add(copy)
    assert len(used) == 1
    with copies.lease(str(source)) as one, copies.lease(str(source)) as other:
        assert one != other


def test_a_kept_folder_serves_other_trees_only_once_its_own_has_landed(tmp_path):
    slot = Slot(tmp_path, limit=2)

    def found(key, *trees):
        with slot.find(key, trees) as folder:
            return folder and folder.name

    for key in "abcd":
        with slot.create(key, f"tree{key}"):
            pass
        os.utime(tmp_path / f"{key}-tree{key}", (time.time() - 100 + ord(key) - 97,) * 2)
    assert (found("d"), found("d", "treea"), found("d", "treed")) == (None, None, "d-treed")
    with slot.find("a", ["treea"]) as in_use:
        assert not remove_if_unused(in_use)
    for key in "bca":
        slot.mark_landed([f"tree{key}"])
        time.sleep(0.01)
    slot.close([])
    assert (sorted(os.listdir(tmp_path)), found("a")) == (["a-treea", "c-treec"], "a-treea")


def test_what_a_killed_run_left_goes_after_a_day(tmp_path):
    for name, age in ((".draft-old", DAY + 5), ("key-old", DAY + 5), ("key-other", 5)):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    with Slot(tmp_path, limit=1).create("key", "new"):
        pass
    assert sorted(os.listdir(tmp_path)) == ["key-new", "key-other"]


def test_only_regular_files_that_the_job_wrote_are_collected(tmp_path, monkeypatch):
    workspace, layer = tmp_path / "workspace", tmp_path / "layer"
    for folder in (workspace / "a/reports", layer / "reports", tmp_path / "outside/reports"):
        folder.mkdir(parents=True)
    (workspace / "a/reports/committed.xml").write_text("old")
    time.sleep(0.02)
    os.utime(workspace)
    began = workspace.stat().st_ctime_ns
    for folder in (workspace / "a/reports", layer / "reports", tmp_path / "outside/reports", workspace):
        (folder / "new.xml").write_text(folder.parent.name)
    (workspace / "a/reports/committed.xml").chmod(0o600)
    (workspace / "a/reports/link.xml").symlink_to(tmp_path / "outside/reports/new.xml")
    (workspace / "linked").symlink_to(tmp_path / "outside")
    os.mkfifo(workspace / "a/reports/pipe.xml")
    folders = {"": workspace, "target/": layer}
    expected = {"a/reports/new.xml": b"a", "target/reports/new.xml": b"layer"}
    assert collect.collect(["**/reports/*.xml"], folders, began) == expected
    assert collect.collect(["*/reports/new.xml"], folders, began) == expected
    monkeypatch.setattr(collect, "MAX_BYTES", 5)
    assert collect.collect(["**/reports/*.xml"], folders, began) is None
