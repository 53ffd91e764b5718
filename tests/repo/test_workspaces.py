"""A reused workspace against plain git, and what it shows of submodules and Git LFS."""

import mmap
import os
import random
import shutil
import stat
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness import Site, task
from sordino.repo.checkout import Checkout
from sordino.repo.git import GitError
from sordino.repo.inventory import remove_tree
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces

NAMES = ["a", "b", ":c*", "d.log"]
HOUR = 3600 * 10**9
LOCAL = ("-c", "protocol.file.allow=always")


@pytest.fixture
def opened(site, monkeypatch):
    """On a disk, where only file times show an edit. It is searched as a large tree is."""
    monkeypatch.setenv("HOME", str(site.home))
    monkeypatch.setattr("sordino.repo.inventory._FEW_FILES", 0)
    store = Store(Checkout(site.repo), site.folder / "git", [])
    with closing(store), tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield store, Workspaces(store, Path(folder))


def look(top):
    """All that a sandbox can learn of a tree, but for times and inodes."""
    seen = {}
    for path in [top, *top.rglob("*")]:
        status, name = path.lstat(), str(path.relative_to(top))
        folder = stat.S_ISDIR(status.st_mode)
        held = os.readlink(path) if path.is_symlink() else None if folder else path.read_bytes()
        extras = os.listxattr(path, follow_symlinks=False)
        seen[name] = (status.st_mode, held, folder or status.st_nlink, extras, status.st_mtime < 1000)
    return seen


def meddle(top, dice):
    def somewhere():
        path = top
        for _ in range(dice.randint(1, 3)):
            path = path if path.is_symlink() else path / dice.choice(NAMES)
        return path

    def clear(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def edit_in_secret(path):
        before = path.stat()
        path.write_bytes(path.read_bytes()[::-1])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def swap(path, other):
        if not (path.is_relative_to(other) or other.is_relative_to(path)) and other.exists():
            for source, target in ((path, top / "x"), (other, path), (top / "x", other)):
                source.rename(target)

    acts = [
        *[lambda path: clear(path).write_bytes(b"%d" % dice.randrange(10**6))] * 5,
        clear,
        edit_in_secret,
        lambda path: clear(path).mkdir(),
        lambda path: clear(path).symlink_to("nowhere"),
        lambda path: os.link(somewhere(), path, follow_symlinks=False),
        lambda path: swap(path, somewhere()),
        lambda path: path.chmod(0o700),
        lambda path: os.utime(path, (1, 1)),
        lambda path: os.setxattr(path, "user.x", b"1"),
    ]
    for _ in range(dice.randint(0, 25)):
        with suppress(OSError):
            dice.choice(acts)(somewhere())


def test_a_reused_workspace_is_as_a_fresh_one_and_its_snapshot_is_what_git_would_add(site, opened):
    store, workspaces = opened
    site.commit({"d.log": "tracked all the same", "a/a": "12", "b/a": "34"})
    site.commit({".gitignore": "*.log\n"})
    trees, dice, folders = [site.git("rev-parse", "HEAD^{tree}")], random.Random(7), set()
    for number in range(80):
        tree, fresh = dice.choice(trees[-4:]), site.folder / f"fresh-{number}"
        fresh.mkdir()
        git = store.git.using(fresh, GIT_WORK_TREE=str(fresh), GIT_INDEX_FILE=f"{fresh}.index")
        git("read-tree", "--reset", "-u", tree)
        with workspaces.lease(tree, None) as workspace:
            assert look(workspace.path) == look(fresh)
            meddle(workspace.path, dice)
            git = git.using(workspace.path, GIT_WORK_TREE=str(workspace.path))
            git("read-tree", tree)  # So that it reads every file.
            git("add", "--all")
            trees.append(git("write-tree"))
            assert number % 4 == 0 or workspace.snapshot() == trees[-1]  # A gate's use has no snapshot.
            links = {path for path in workspace.path.rglob("*") if path.is_symlink()}
            known = {workspace.path / os.fsdecode(path) for path in store.links(trees[-1])}
            assert known == links & {workspace.path / name for name in site.tracked(trees[-1])}
            folders.add(workspace.folder)
    assert (len(folders), len(set(trees)) > 50) == (1, True)


def test_only_what_changed_is_written_again(site, opened):
    site.commit({"kept/file": "1", "edited": "1"})
    tree = site.git("rev-parse", "HEAD^{tree}")
    with opened[1].lease(tree, None) as workspace:
        before = (workspace.path / "kept/file").stat().st_ctime_ns
        (workspace.path / "edited").write_text("2")
        tree = workspace.snapshot()
    with opened[1].lease(tree, None) as workspace:
        assert (workspace.path / "kept/file").stat().st_ctime_ns == before


@pytest.mark.parametrize("trouble", ["clock", "no find"])
def test_an_edit_is_found_where_the_quick_search_cannot_serve(site, opened, monkeypatch, trouble):
    site.commit({"deep/down/file": "1"})
    tree = site.git("rev-parse", "HEAD^{tree}")
    with opened[1].lease(tree, None) as workspace:
        (workspace.path / "deep/down/file").write_text("2")
        if trouble == "clock":  # As if it had been put back by an hour before the edit.
            now = time.time_ns
            os.utime(workspace.folder / "stamp", ns=(now() + HOUR,) * 2)
            monkeypatch.setattr(time, "time_ns", lambda: now() - HOUR)
        else:
            monkeypatch.setattr(os, "defpath", str(site.home))
        assert site.git("show", f"{workspace.snapshot()}:deep/down/file") == "2"


@pytest.mark.parametrize("place", ["/dev/shm", "/var/tmp"])
def test_a_write_through_a_memory_map_is_a_change_and_is_undone(site, opened, place):
    tree = site.git("rev-parse", "HEAD^{tree}")
    with tempfile.TemporaryDirectory(dir=place) as folder:
        workspaces = Workspaces(opened[0], Path(folder))
        for _ in range(2):
            with workspaces.lease(tree, None) as workspace:
                with (workspace.path / "README").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
                    mapped[0] += 1
                assert site.git("show", f"{workspace.snapshot()}:README") == "ttart"


def test_a_name_that_git_forbids_is_not_dropped_in_silence(site, opened):
    with opened[1].lease(site.git("rev-parse", "HEAD^{tree}"), None) as workspace:
        (workspace.path / "git~1").touch()
        with pytest.raises(GitError, match="invalid path git~1"):
            workspace.snapshot()


def test_removing_a_large_tree_follows_no_link(site):
    for number in range(400):
        (folder := site.folder / f"large/{number % 20}/{number}").mkdir(parents=True)
        (folder / "link").symlink_to(site.repo)
    remove_tree(site.folder / "large")
    assert ((site.folder / "large").exists(), site.read("README")) == (False, "start\n")


def use_lfs(site, files):
    site.git("lfs", "install", "--local")
    site.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"} | files)


@pytest.fixture
def assembled(site):
    """With an LFS file, and a submodule that has another and a submodule of its own."""
    inner, outer = Site(site.folder / "inner"), Site(site.folder / "outer")
    use_lfs(outer, {"weights.bin": "inner weights\n", "code.py": "code\n", ".gitignore": "*.o\n"})
    for parent, child, path in ((outer, inner, "deep"), (site, outer, "vendor/lib")):
        parent.git(*LOCAL, "submodule", "add", "-q", child.repo, path)
        parent.git("commit", "-qm", "add a submodule")
    site.git(*LOCAL, "submodule", "update", "-q", "--init", "--recursive")
    site.git("lfs", "fetch", cwd=site.repo / "vendor/lib")
    use_lfs(site, {"model.bin": "weights\n"})
    assert site.git("show", "HEAD:model.bin").startswith("version https://git-lfs")
    return site


SHOW = "cat model.bin vendor/lib/weights.bin vendor/lib/code.py vendor/lib/deep/README"
SHOWN = "weights\ninner weights\ncode\nstart\n"


def test_agents_and_gates_see_submodules_and_lfs_content_and_the_pointers_stay(assembled):
    site, proof = assembled, assembled.folder / "ran-on-the-host"
    (site.repo / "vendor/lib/code.py").write_text("not committed\n")
    for key in ("clean", "smudge", "process"):
        site.git("config", f"filter.lfs.{key}", f"touch {proof}")
    site.configure(gates={"sees": f"{SHOW} | cmp - a && echo spoilt | tee model.bin vendor/lib/deep/README"})
    harmless = "touch model.bin vendor/lib/code.py vendor/lib/x.o; mkdir vendor/lib/__pycache__"
    prompt = f'test -z "$(git status --porcelain)" && {SHOW} > a; {harmless}'
    ran = site.run(task("a", prompt), task("b", f"{SHOW} > b", needs=["a"]), task("idle", harmless), jobs=1)
    assert ran.states == {"a": "landed", "b": "landed", "idle": "failed"}, ran
    assert (site.read("a"), site.read("b"), ran.task("idle")["cause"]) == (SHOWN, SHOWN, "no_change")
    assert site.git("diff-tree", "-r", "--name-only", "HEAD~2", "HEAD").split() == ["a", "b"]
    assert (site.read("model.bin"), proof.exists(), "note:" in ran.err) == ("weights\n", False, False)


def test_a_change_to_a_submodule_or_an_lfs_file_fails_the_attempt_and_is_undone(assembled):
    module, large = "belongs to the submodule vendor/lib", "model.bin, which is kept in Git LFS"
    changes = {
        "echo x >> vendor/lib/code.py": module,
        r"touch vendor/lib/deep/$(printf 'new\377')": module,
        "rm vendor/lib/weights.bin": module,
        "chmod +x vendor/lib/code.py": module,
        "rm -r vendor; ln -s /etc vendor": module,
        "echo x >> model.bin": large,
        "mv model.bin model.dat": large,
    }
    tasks = [task(f"t{n}", f"touch other; {change}") for n, change in enumerate(changes)]
    ran = assembled.run(*tasks, task("last", f"{SHOW} > a; ls vendor/lib/deep >> a"), jobs=1)
    for n, words in enumerate(changes.values()):
        assert words in ran.task(f"t{n}")["reason"], ran
    assert (assembled.read("a"), "other" in assembled.tracked()) == (SHOWN + "README\n", False)
    assembled.git("lfs", "fsck", "--objects")
    assert assembled.sordino("replay", "--execute").code == 0


def test_a_workspace_follows_a_submodule_to_another_commit(assembled, opened):
    site, module = assembled, assembled.repo / "vendor/lib"
    first = site.git("rev-parse", "HEAD^{tree}")
    site.git("mv", "code.py", "moved.py", cwd=module)
    site.git("commit", "-qm", "move", cwd=module)
    site.git("commit", "-qam", "follow")
    second = site.git("rev-parse", "HEAD^{tree}")
    site.git("rm", "-qrf", "--cached", "vendor/lib")
    for tree, code in (
        (first, ["code.py"]),
        (second, ["moved.py"]),
        (site.git("write-tree"), []),
        (first, ["code.py"]),
    ):
        with opened[1].lease(tree, None) as workspace:
            assert ([path.name for path in workspace.path.rglob("*.py")], workspace.snapshot()) == (code, tree)


def test_content_that_the_clone_lacks_or_holds_damaged_is_named_and_its_pointer_kept(site):
    use_lfs(site, {"damaged.bin": "1\n", "absent.bin": "2\n"})
    site.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},module")
    site.git("commit", "-qm", "add a submodule")
    for path in (site.repo / ".git/lfs/objects").glob("*/*/*"):
        path.write_text("3\n") if path.read_text() == "1\n" else path.unlink()
    ran = site.run(task("a", "cat *.bin > a; ls module >> a"), task("b", "touch b module/file"))
    assert site.read("a") == site.git("show", "HEAD:absent.bin", "HEAD:damaged.bin") + "\n"
    assert "module/file, which belongs to the submodule module" in ran.task("b")["reason"]
    assert (ran.err.count("absent.bin, damaged.bin"), ran.err.count("git submodule update")) == (1, 1)
    assert site.git("rev-parse", "HEAD:module") == "1" * 40


def test_small_trees_are_compared_as_git_compares_them(site, opened, monkeypatch):
    store, first = opened[0], site.git("rev-parse", "HEAD^{tree}")
    site.git("rm", "-q", "README")
    site.write({"README/100%.txt": "1", "a/b/\udcff": "2", "tool": "3"})
    (site.repo / "tool").chmod(0o755)
    (site.repo / "link").symlink_to("tool")
    site.git("add", ".")
    second = site.git("write-tree")
    entry = b"100664 old\0" + bytes.fromhex(site.git("rev-parse", "HEAD:README"))
    third = store.git("hash-object", "-t", "tree", "-w", "--literally", "--stdin", feed=entry)
    pairs = [(first, second), (second, first), (first, third)]
    ours = [store.updates(*pair) for pair in pairs]
    monkeypatch.setattr("sordino.repo.store._SMALL_TREES_BYTES", 0)
    assert ours == [store.updates(*pair) for pair in pairs] and len(ours[0]) == 6


def test_a_commit_that_git_refuses_does_not_spoil_the_next(site, opened):
    with pytest.raises(GitError, match="hash-object"):
        opened[0].write_commit(b"no commit")
    body = site.git("cat-file", "commit", "HEAD") + " again\r\n"
    assert site.git("cat-file", "commit", opened[0].write_commit(body.encode())) + "\n" == body
