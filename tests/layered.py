"""One small project with a set-up step and a build cache, which every kind of sandbox must serve alike."""

import shutil

from harness import task

# It uses only the programs that the tests' container image has.
STEP = {
    "run": "mkdir -p env/old ~/.tool/lib && cp lock env/lock && cp lock ~/.tool/lib/lock && touch env/old/file",
    "inputs": ["lock"],
    "outputs": ["env", "~/.tool/lib"],
}
_UNTOUCHED = 'test -e env/old/file -a ! -e env/junk -a "$(cat env/lock ~/.tool/lib/lock)" = "$(cat lock lock)"'
_SCRIBBLE = "rm -r env/old && mkdir env/old && touch env/junk ~/.tool/junk && echo junk | cat > ~/.tool/lib/lock"
GATE = {
    "name": "g",
    "run": f"{_UNTOUCHED} && {_SCRIBBLE} && echo cached: $(ls out) && rm -f out/a && touch out/$(cat name) && ! ls bad",
    "caches": ["out"],
}


def without_overlays(site):
    """Put a bubblewrap on PATH that is the real one, but gives the version of Ubuntu 24.04's."""
    folder = site.folder / "old-bubblewrap"
    folder.mkdir()
    script = f'#!/bin/sh\n[ "$1" = --version ] && exec echo bubblewrap 0.9.0\nexec {shutil.which("bwrap")} "$@"\n'
    (folder / "bwrap").write_text(script)
    (folder / "bwrap").chmod(0o755)
    site.env["PATH"] = f"{folder}:{site.env['PATH']}"


def check_layers(site):
    """Run four tasks in turn. The second fails its gate, and the third changes the step's input."""
    site.commit({"lock": "one\n", "name": "none\n"})
    site.configure(setup=[STEP], gates=[GATE])
    work = f"{_UNTOUCHED} && {_SCRIBBLE} && echo "
    ran = site.run(
        task("a", work + "a > name"),
        task("bad", work + "poison > name; touch bad", needs=["a"]),
        task("b", work + "b > name", needs=["a"], owns=["name"]),
        task("new", work + "two > lock", needs=["b"]),
        jobs=1,
    )
    assert ran.states == {"a": "landed", "bad": "failed", "b": "landed", "new": "landed"}, ran
    run = ran.json["run"]
    assert [record["result"] for record in site.records("setup.finished", run=run)] == ["passed"] * 2
    passed = [record for record in site.records("gate.finished", run=run, result="passed") if record["candidate"]]
    seen = [site.content(record, "output").decode().partition("\n")[0] for record in passed]
    # The failed attempt wrote `poison` to the cache. A new environment starts with an empty cache.
    assert (seen[0], seen[-2], seen[-1]) == ("cached:", "cached: a", "cached:")
    assert passed[-2]["environment"]["cache"] == site.records("landed", run=run, task="a")[0]["tree"]
    keys = [record["key"] for record in site.records("setup.started", run=run)]
    assert [passed[at]["environment"]["steps"] for at in (0, -2, -1)] == [keys[:1], keys[:1], keys[1:]]
    assert not {"env", "out"} & {path.partition("/")[0] for path in site.tracked()}
    assert not (site.repo / "env").exists() and not (site.home / ".tool").exists()
