"""Partial clones of a repository in another folder. Each remedy is run as it is printed."""

import shutil

import pytest

from harness import task
from lan import cluster


def clone(site, *options):
    """Make the site's repository a partial clone of what it was. Its origin notes each fetch."""
    site.commit({"lib/old": "1\n"})
    site.commit({"lib/old": "2\n", "lib/deep/file": "3\n"})
    site.git("config", "uploadpack.allowFilter", "true")
    origin = site.folder / "origin"
    shutil.move(site.repo, origin)
    site.git("clone", "-q", *options, f"file://{origin}", site.repo, cwd=site.folder)
    site.git("config", "remote.origin.uploadpack", f"touch {site.folder}/fetched; git-upload-pack")
    site.configure(gates={"g": "test -s lib/deep/file"})


def follow_remedy(site, ran):
    assert not (site.folder / "fetched").exists()
    assert site.call("sh", "-c", ran.err.rpartition("run: ")[2]).code == 0, ran
    (site.folder / "fetched").unlink()


@pytest.mark.parametrize("kind", ["blob:none", pytest.param("tree:0", marks=pytest.mark.slow)])
def test_a_sparse_one_is_refused_first_and_runs_after_the_remedy(site, kind):
    clone(site, f"--filter={kind}", "--sparse")
    edit = task("a", "echo 4 >> lib/old; touch new")
    ran = site.run(edit)
    assert (ran.code, "partial clone" in ran.err, site.records("run.started")) == (2, True, []), ran
    follow_remedy(site, ran)
    ran = site.run(edit)
    assert (ran.code, ran.json["delivery"], site.git("show", "HEAD:lib/old")) == (0, "forwarded", "2\n4"), ran
    assert not (site.repo / "lib").exists() and not (site.folder / "fetched").exists()


@pytest.mark.slow
def test_one_with_its_current_files_runs_and_what_needs_its_history_says_so(site):
    clone(site, "--filter=blob:none")
    ran = site.run(
        task("a", "echo 4 >> lib/old"), task("b", "git mv lib/deep lib/other; mkdir lib/deep; echo 5 > lib/deep/file")
    )
    assert (ran.code, site.read("lib/old")) == (0, "2\n4\n"), ran
    assert site.sordino("gc").code == 0
    assert site.verify(site.state, "--repo", site.repo).code == 0
    site.commit({"README": "changed\n"})
    refused = site.sordino("blame", "lib/old")
    assert (refused.code, "partial clone" in refused.err) == (2, True), refused
    with cluster(site) as lan:
        site.env["SORDINO_CLUSTER"] = lan.address
        lan.add("one", 1)
        ran = site.run(task("c", "touch c"))
        assert (ran.code, "workers need its whole history" in ran.err) == (2, True), ran
        assert ran.err.rpartition("run: ")[2] == refused.err.rpartition("run: ")[2]
        follow_remedy(site, ran)
        ran = site.run(task("c", "touch c; git add c; git commit -qm 'From a worker'"))
    assert (ran.code, site.git("log", "-1", "--format=%s"), site.sordino("blame", "lib/old").code) == (
        0,
        "From a worker",
        0,
    )
    assert not (site.folder / "fetched").exists()
