"""What a run says besides its result: uncommitted files, and output without its colour codes."""

from harness import task
from sordino.log.colours import without_colours

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xY1zA2"


def test_a_run_names_uncommitted_files_but_not_those_that_it_reads(site):
    site.commit({"edited": "1", ".gitignore": "ignored\n", ".gitattributes": "README filter=spy\n"})
    site.write({"plan.yaml": "tasks: [{id: a, prompt: date +%N > a}]", "ignored": ""})
    assert "note:" not in site.sordino("run", "plan.yaml").out
    site.write({"edited": "2", "new/file": ""})
    site.git("add", "edited")
    site.git("config", "filter.spy.clean", f"touch {site.folder}/filtered; cat")
    (site.repo / "README").touch()
    ran = site.sordino("run", "plan.yaml", "--json")
    assert "your uncommitted changes are not in it: edited, new/\n" in ran.err and "note:" not in ran.out
    assert not (site.folder / "filtered").exists()


def test_colour_codes_are_dropped_everywhere_and_cannot_hide_a_credential(site):
    split = r"${A}\033[1m${B}"
    printing = (
        rf"A={TOKEN[:9]}; B=$(echo {TOKEN[:8:-1]} | rev); printf '\033[31;1mFAILED\033[m\033[K \033]0;title\007 '"
    )
    site.commit({"gate.sh": f'{printing}; printf "{split}\\n"; test ! -e bad\n'})
    site.configure(gates={"g": "sh gate.sh"})
    ran = site.run(task("a", r"printf '\033[32mgreen\033(B\033[m\n'; touch bad", attempts=2))
    brief = site.content(site.records("attempt.started")[1], "brief").decode()
    shown, as_json = site.sordino("show", "latest", "a").out, site.sordino("show", "latest", "a", "--json").out
    for text in (ran.err, ran.task("a")["output"], brief, shown):
        assert r"FAILED \x1b]0;title\x07" in text and "[31" not in text and "\x1b" not in text
    assert "| green\n" in shown and r"\u001b[32m" not in as_json
    assert not any(TOKEN[9:] in text for text in (ran.err, ran.out, shown, as_json))


def test_only_colour_codes_are_dropped():
    assert without_colours("\x1b[38;5;196ma\x1b[38:2::1:2:3mb\x1b[0m [0m \x1b[2Jc") == "ab [0m \x1b[2Jc"
    assert without_colours("\u2009\x1b[41mERR_PNPM\x1b[49m\u2009 1\u2009kg".encode()) == " ERR_PNPM  1\u2009kg".encode()
