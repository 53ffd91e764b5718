"""What a chat has kept is removed only once it has landed or was discarded, and reaches no work that began afresh."""

import signal

import pytest

from terminal import OnTerminal

from .test_chat import CHOICES, chat, chat_refusal, configure, kept_refs


def first_run(site):
    return site.records("run.started")[0]["run"]


def test_work_that_was_left_out_of_a_landing_stays_until_it_is_discarded(site):
    site.commit({"shared": "1\n"})
    configure(site)
    assert chat(site, "echo mine > shared").code == 1
    site.commit({"shared": "theirs\n"})
    ran = chat(site, "echo good > word", "--continue", "latest")
    site.git("gc", "-q", "--prune=now")
    assert (ran.code, site.git("show", f"refs/sordino/kept/{first_run(site)}:shared")) == (0, "mine")
    assert f"sordino chat --discard {first_run(site)}" in ran.out
    assert site.sordino("chat", "--discard", first_run(site)).code == 0
    assert (list((site.state / "chats").iterdir()), kept_refs(site)) == ([], "")


@pytest.mark.slow
def test_files_that_git_never_had_stay_if_newer_commits_kept_them_out(site):
    site.commit({"shared": "1\n"})
    configure(site, limits={"file_mb": 1})
    assert chat(site, "echo mine > shared; head -c 2000000 /dev/zero > large").code == 1
    site.commit({"shared": "theirs\n"})
    with OnTerminal(site, "chat", "--continue", "latest") as terminal:
        terminal.expect("Your versions stay in")
        terminal.answer("ready> ", "rm large; echo bad > word")
        terminal.answer(CHOICES, "g")
        terminal.answer("ready> ", "echo good > word")
        terminal.answer(CHOICES, "l")
        assert terminal.finish().code == 0
    assert [path.read_text() for path in site.state.glob("chats/*/files-*/tree/shared")] == ["mine\n"]


@pytest.mark.slow
def test_a_chats_files_do_not_come_back_after_a_fresh_retry(site):
    configure(site, gates={"good": "test -e word"})
    assert chat(site, "touch unwanted").code == 1
    assert site.sordino("retry", "latest", "--fresh", "--agent", "line").code == 1
    assert (chat(site, "touch word", "--continue", "latest").code, site.tracked()) == (0, {"README", "word"})
    assert kept_refs(site)
    assert site.sordino("chat", "--discard", first_run(site)).code == 0
    assert not kept_refs(site)


@pytest.mark.slow
def test_work_that_a_later_chat_holds_is_discarded_there(site):
    configure(site)
    assert [chat(site, "touch one").code, chat(site, "touch two", "--continue", "latest").code] == [1, 1]
    assert site.records("run.started")[1]["run"] in site.sordino("chat", "--discard", first_run(site)).err
    assert len(kept_refs(site).splitlines()) == 2


@pytest.mark.slow
def test_a_chat_that_cannot_be_resumed_says_where_its_files_are_and_can_be_discarded(site):
    configure(site)
    with OnTerminal(site, "chat") as terminal:
        terminal.answer("ready> ", "touch mine; echo writ''ten; sleep 600")
        terminal.expect("written")
        assert "still going" in site.sordino("chat", "--discard", "latest").err
        terminal.process.send_signal(signal.SIGKILL)
        terminal.process.wait(30)
    assert site.sordino("erase", "latest").code == 0
    [mine] = site.state.glob("chats/*/files-*/tree/mine")
    assert str(mine.parent) in chat_refusal(site, "--continue", "latest")
    assert site.sordino("chat", "--discard", "latest").code == 0
    assert not mine.exists()
