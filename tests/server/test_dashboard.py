"""The dashboard, in Chromium. SORDINO_TEST_PICTURES=FOLDER keeps a picture of each page."""

import os
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

import histories
from browser import chromium
from harness import Site, task
from served import served, token
from watched import watched

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    site, run = watched(tmp_path_factory.mktemp("dashboard"))
    with served(site) as server, chromium() as browser:
        page, complaints = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))  # The policy's refusals come here.
        page.on("request", lambda asked: asked.url.startswith(server.url) or complaints.append(asked.url))
        page.goto(f"{server.url}/#/runs/{run}")
        page.get_by_label("Token").fill(token(site))
        page.keyboard.press("Enter")
        page.get_by_text("Task graph").wait_for()
        yield site, run, page
        assert complaints == []


def go(page, place, words):
    page.evaluate("place => location.hash = place", f"#/{place}")
    expect(page.locator("main")).to_contain_text(words, timeout=30_000)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "the page is wider than the window"
    if folder := os.environ.get("SORDINO_TEST_PICTURES"):
        page.screenshot(path=f"{folder}/{place.replace('/', '-')}.png", full_page=True)
    return page.locator("main").inner_text()


def test_a_reviewer_reads_a_run_and_signs_with_nothing_but_openssh(opened, tmp_path):
    site, run, page = opened
    go(page, "runs", "of 5 landed")
    assert "1 failed" in go(page, f"runs/{run}", "Timeline")
    assert "three" in go(page, f"runs/{run}/poem", "poem.txt")
    assert "\\u{1b}[2J" in go(page, f"runs/{run}/poem/conversation", "Done.")
    go(page, f"runs/{run}/bad", "Attempt 2")
    assert "\\u{1b}[2J\\u{202e}" in page.locator("main").text_content()
    assert "unknown" in go(page, "cost", "=unpriced")
    go(page, "approvals", "guarded/file")
    go(page, f"runs/{run}/guarded", "waits for approval")
    page.get_by_role("button", name="Decide on your own machine").click()
    page.locator("[type=file]").set_input_files(site.home / "lead")
    page.get_by_role("button", name="Hand in").click()
    page.get_by_text("nothing was sent. Choose decision.json").wait_for()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Next").click()
    with page.expect_download() as saving:
        page.get_by_text("Save the statement").click()
    saving.value.save_as(tmp_path / "guarded.statement")
    command = page.get_by_text("ssh-keygen -Y sign").inner_text().replace("~/.ssh/id_ed25519", str(site.home / "lead"))
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    posted = []
    page.on("request", lambda asked: asked.method == "POST" and posted.append(asked.post_data))
    (tmp_path / "both").write_text((tmp_path / "guarded.statement.sig").read_text() + (site.home / "lead").read_text())
    for mistake in (site.home / "lead", tmp_path / "both"):
        page.locator("[type=file]").set_input_files(mistake)
        page.get_by_role("button", name="Hand in").click()
        page.get_by_text("holds no SSH signature, and nothing was sent").wait_for()
    assert posted == []
    page.locator("[type=file]").set_input_files(tmp_path / "guarded.statement.sig")
    page.get_by_role("button", name="Hand in").click()
    page.get_by_text("Recorded: lead").wait_for()
    assert (len(posted), "PRIVATE" in posted[0]) == (1, False)
    page.get_by_text("This change was approved").wait_for()
    assert page.get_by_role("button", name="Approve").count() == 0
    go(page, f"runs/{run}", "Timeline")
    page.get_by_role("button", name="Resume").click()
    page.locator("dialog").get_by_role("button", name="Resume").click()
    page.get_by_role("button", name="Retry").wait_for()
    assert "approved by lead" in go(page, "lineage?path=guarded/file", "1 of 1 line")
    go(page, f"runs/{run}", "Timeline")
    page.get_by_role("button", name="Evidence pack").click()
    with page.expect_download() as saving:
        page.get_by_role("button", name="Download").click()
    assert site.verify(saving.value.path()).code == 0


def test_the_keyboard_reaches_a_conversation(opened):
    _, run, page = opened
    go(page, "cost", "=unpriced")
    for keys, words in [("g r", "of 5 landed"), ("j Enter", "Timeline")]:
        for key in keys.split():
            while key == "Enter" and run not in page.evaluate("document.activeElement.hash ?? ''"):
                page.keyboard.press("j")
            page.keyboard.press(key)
        expect(page.locator("main")).to_contain_text(words)
    go(page, f"runs/{run}/poem", "poem.txt")
    for key, words in [("]", "Done."), ("u", "Timeline"), ("?", "Next or previous item")]:
        page.keyboard.press(key)
        expect(page.locator("body")).to_contain_text(words)
    page.keyboard.press("Escape")


def test_a_run_is_followed_live_and_markup_stays_text(opened):
    site, _, page = opened
    site.configure(mounts=[str(site.signals)])
    name = MARKUP.replace("/", "é")
    script = f"echo '{MARKUP}'; {site.until('seen')}; echo '{MARKUP}' > '{name}'"
    process = site.launch(task("m", script, title=MARKUP))
    go(page, "runs", MARKUP)
    run = site.records("run.started")[-1]["run"]
    go(page, f"runs/{run}/m", "Live output")
    go(page, f"runs/{run}", "0 of 1")
    site.signal("seen")
    expect(page.locator("main")).to_contain_text("1 of 1", timeout=30_000)
    assert site.checked(process).code == 0
    for place, words in [(f"runs/{run}/m", name), (f"lineage?path={name}", "1 of 1 line"), ("runs", "of 5 landed")]:
        assert MARKUP in go(page, place, words)
        assert page.locator("main img, main script").count() == 0


@pytest.mark.slow
def test_the_pages_show_set_up_steps_skipped_gates_test_counts_and_checks(tmp_path_factory):
    site = histories.monorepo(tmp_path_factory.getbasetemp()).site
    run, check = (each["run"] for each in site.records("run.started"))
    copy = Site(tmp_path_factory.mktemp("served"))  # A token would add a record to the history's own log.
    shutil.copytree(site.state, copy.state, ignore=shutil.ignore_patterns("work"))
    with served(copy) as server, chromium() as browser:
        page, complaints = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.on("pageerror", complaints.append)
        page.goto(f"{server.url}/#/runs")
        page.get_by_label("Token").fill(token(copy))
        page.keyboard.press("Enter")
        page.get_by_text("A check of the set-up").wait_for()
        assert "no such version" in go(page, f"runs/{run}", "done with no change")
        assert "ran in environment" in go(page, f"runs/{run}/web/attempts", "gate pay: the change does not touch")
        assert "rates: <b> is not 5" in go(page, f"runs/{run}/wrong", "0 tests passed, 1 failed")
        go(page, f"runs/{run}/stale/attempts", "passed in a stale environment")
        assert "Retry" not in go(page, f"runs/{check}", "Gates on commit")
        assert complaints == []
