"""The branches, remote-tracking refs and tags that agents and gates see."""

import pytest

from engine.test_groups import LIB, GroupSite
from harness import Site, task, wait_for
from lan import cluster
from sandbox.test_backends import EVERY, docker, on, podman  # noqa: F401 - fixtures

NO_BAD = 'for f in $(git diff --name-only origin/main...HEAD); do test "$(cat $f)" != BAD || exit 1; done'
LIST = "git for-each-ref --format='%(refname) %(objecttype) %(symref)'"


def add_refs(site):
    """Add a remote, an annotated tag, and a branch whose commit is no ancestor of the base."""
    site.git("remote", "add", "origin", "https://user:hunter2@example.invalid/repo.git")
    site.git("update-ref", "refs/remotes/origin/main", "HEAD")
    site.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    site.git("tag", "-a", "v1.0", "-m", "The first release")
    site.git("switch", "-qc", "side")
    site.commit({"aside": "on the side\n"})
    site.git("switch", "-q", "main")


def check_a_run_with_refs(site):
    site.configure(gates={"clean": NO_BAD, "version": "git describe"})
    look = "set -e; git describe --abbrev=0 > seen; git show side:aside >> seen; mkdir lib; touch lib/lost"
    ran = site.run(task("bad", "echo BAD > bad"), task("good", look))
    assert (ran.task("bad").get("cause"), ran.states["good"]) == ("gate_failed", "landed"), ran
    assert site.read("seen") == "v1.0\non the side\n"
    assert site.content(site.records("agent.finished", task="good")[-1], "ignored") == b"lib/lost"


@pytest.mark.parametrize("on", EVERY, indirect=True)
def test_every_backend_shows_the_refs_and_names_ignored_files(on):  # noqa: F811
    on.commit({".gitignore": "lib/\n"})
    add_refs(on)
    check_a_run_with_refs(on)


@pytest.mark.slow
def test_a_worker_shows_the_refs_of_each_run_and_names_ignored_files(site):
    site.commit({".gitignore": "lib/\n"})
    add_refs(site)
    with cluster(site) as made:
        site.env["SORDINO_CLUSTER"] = made.address
        made.add("one", 2)
        check_a_run_with_refs(site)
        site.git("branch", "-qD", "side")
        site.git("tag", "-a", "v2.0", "-m", "The second release")
        assert site.run(task("next", "git describe > seen && ! git rev-parse side && git fsck")).code == 0
    assert site.read("seen") == "v2.0\n"
    assert {record["worker"] for record in site.records("agent.finished")} == {"one"}


def test_a_sandbox_has_the_users_refs_and_nothing_private(site):
    add_refs(site)
    site.write({"README": "stashed\n"})
    site.git("stash", "-q")
    run = "20260101-000000-abcdef"
    for name in (f"heads/sordino/{run}", f"remotes/origin/sordino/{run}", f"sordino/{run}/task", "notes/commits"):
        site.git("update-ref", f"refs/{name}", "side")
    assert site.run(task("a", f"{LIST} > a && ! grep -r hunter2 .git"), jobs=1).code == 0
    assert [line.strip() for line in site.read("a").splitlines()] == [
        "refs/heads/main commit",
        "refs/heads/side commit",
        "refs/heads/work commit",
        "refs/remotes/origin/HEAD commit refs/remotes/origin/main",
        "refs/remotes/origin/main commit",
        "refs/tags/v1.0 tag",
    ]


@pytest.mark.parametrize(
    ("branch", "kind"),
    [("work", "plain"), ("work/x", "sha256"), ("trunk", "shallow"), ("topic", "worktree"), ("caf\udce9", "plain")],
)
def test_a_gate_sees_the_candidates_change_against_the_users_branch(tmp_path, branch, kind):
    first = "main" if kind == "worktree" else branch
    site = Site(tmp_path, init=("-b", first, *(["--object-format=sha256"] if kind == "sha256" else [])))
    only_a = 'test "$(git diff --name-only "$(cat branch)...HEAD")" = a'
    site.configure(gates={"diff": only_a, "sound": "git describe --tags && git log --all && git fsck"})
    site.commit({"sordino.yaml": site.read("sordino.yaml"), "branch": branch.encode(errors="surrogateescape")})
    site.git("tag", "v1")
    folder = site.repo if kind in ("plain", "sha256") else site.folder / "other"
    if kind == "worktree":
        site.git("worktree", "add", "-qb", branch, folder)
    elif kind == "shallow":
        site.git("clone", "-q", "--depth=1", site.repo.as_uri(), folder)
    ran = site.run(task("a", "touch a && git add a && git commit -m own"), cwd=folder)
    assert (ran.code, ran.json["delivery"]) == (0, "forwarded"), ran


def test_what_one_sandbox_does_to_its_refs_reaches_no_other(site):
    add_refs(site)
    spoil = "git tag -d v1.0 && git branch -f main side && echo > .git/packed-refs && touch a"
    site.configure(gates={"version": "git describe && ! git cat-file -e main:aside"})
    assert site.run(task("a", spoil), jobs=1).code == 0
    assert site.git("tag") == "v1.0"


def test_a_resumed_run_and_a_replay_see_the_refs_that_the_run_began_with(site):
    add_refs(site)
    base = site.git("rev-parse", "HEAD")
    many = "".join(f"{base} refs/tags/build-{number}\n" for number in range(50_000))
    (site.repo / ".git/packed-refs").write_text(many)
    site.configure(mounts=[str(site.signals)], gates={"diff": 'test "$(git diff --name-only main HEAD)" = a'})
    look = "git rev-parse main origin/main > a; git tag | wc -l >> a; git log --all > /dev/null"
    process = site.launch(task("a", f"echo began; {site.until('go')}; {look}"))
    wait_for(lambda: list(site.state.glob("work/*/output/a")))
    process.terminate()
    assert site.finish(process).code == 130
    site.git("tag", "-d", "v1.0")
    site.git("tag", "later")
    site.git("update-ref", "refs/remotes/origin/main", "side")
    site.signal("go")
    assert site.sordino("resume").code == 0
    assert site.read("a").split() == [base, base, "50001"]
    assert site.sordino("replay", "--execute", "--gates").code == 0

    site.git("update-ref", "refs/remotes/origin/main", "main")
    site.git("branch", "-qD", "side")
    site.git("reflog", "expire", "--expire=now", "--all")
    site.git("prune")  # The commit of `side` and the tag v1.0 are gone, and must not be left as broken refs.
    assert site.sordino("replay", "--gates").code == 0

    [shared] = site.state.glob("kept-refs/tags-*")
    shared.unlink()
    assert "list of branches and tags" in site.sordino("replay", "--gates").err


def test_each_repository_of_a_plan_has_its_own_refs_and_shows_those_that_it_needs(tmp_path):
    group = GroupSite(tmp_path)
    app = group.sites["app"]
    group.git("tag", "-a", "lib-1", "-m", "lib")
    app.git("tag", "-a", "app-1", "-m", "app")
    look = (
        "set -e; exec > seen; git describe; cd /sordino/repos/lib; git describe --abbrev=0; git diff --name-only main"
    )
    assert group.go(LIB, task("use", look, repo="app", needs=["api"])).code == 0
    assert app.read("seen") == "app-1\nlib-1\napi\n"
