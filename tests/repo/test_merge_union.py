"""Git's own `merge=union`, which only the attributes of the run's base can choose."""

from contextlib import closing

from harness import task, wait_for
from sordino.repo.checkout import Checkout
from sordino.repo.store import Store


def test_four_tasks_that_add_a_line_at_once_take_four_runs_and_merge_with_the_users_line(site):
    site.commit({"NEWS": "first\n", ".gitattributes": "NEWS merge=union\n"})
    site.configure(mounts=[str(site.signals)])
    process = site.launch(*(task(name, f"{site.until('go')}; echo {name} >> NEWS") for name in "abcd"))
    wait_for(lambda: len(site.records("attempt.started")) == 4)
    site.commit({"NEWS": "first\nmine\n"})
    site.signal("go")
    ran = site.checked(process)
    assert (ran.code, ran.json["delivery"], len(site.records("attempt.started"))) == (0, "forwarded", 4), ran
    assert sorted(site.read("NEWS").split()) == ["a", "b", "c", "d", "first", "mine"]
    assert site.verify(site.state, "--repo", site.repo).code == 0


def test_an_agent_cannot_choose_it_even_through_an_earlier_task(site):
    site.commit({"code": "first\n"})
    both = [task(name, f"echo {name} >> code", needs=["rule"]) for name in "ab"]
    ran = site.run(task("rule", "echo 'code merge=union' > .gitattributes"), *both)
    assert sorted(ran.task(name).get("cause", "") for name in "ab") == ["", "conflict"], ran


def test_only_the_marked_paths_are_joined_whatever_their_names(site):
    odd = 'docs/a "*" [x]\\é\n.txt'
    rules = {".gitattributes": "*.own merge=mine\n", "docs/.gitattributes": "*.txt merge=union\nab.txt !merge\n"}
    site.git("config", "merge.mine.driver", f"touch {site.folder}/ran")
    site.commit(rules)
    trees = {}
    for side in ("base", "ours", "theirs"):
        site.write({odd: f"{side}\n", "docs/ab.txt": f"{side}\n", "x.own": f"{side}\n"})
        site.git("add", "docs", "x.own")
        trees[side] = site.git("write-tree")
    with closing(Store(Checkout(site.repo), site.folder / "git", ())) as store:
        assert len(store.merge(*trees.values())[1]) == 3
        store.merge_attributes_tree = trees["base"]
        assert store.merge(*trees.values()) == (None, [b"docs/ab.txt", b"x.own"])
    assert not (site.folder / "ran").exists()
