"""A site for the tests of views: a run with a priced and an unpriced model, a failure, and a wait for approval."""

from harness import SHELL, Site, task
from office import govern, people
from scripted import Scripted

# Clears the screen, sets the window's title, reverses the text, and is markup to Rich.
NASTY = "\x1b[2J\x1b]0;owned\x07\u202e[bold red]x[/nope]"
WRITE = "```sh\nprintf 'one\\ntwo\\nthree\\n' > poem.txt\n```"


def converse(exchange):
    told = exchange.body["messages"]
    command = WRITE if "a poem" in str(told) else "```sh\necho note > note.txt\n```"
    exchange.say(command if len(told) == 2 else f"Done. {NASTY}")


def watched(folder):
    site = Site(folder)
    with Scripted() as endpoint:
        endpoint.script = converse
        endpoints = endpoint.config(price={"input": 2, "output": 3})
        endpoints["free"] = {"url": endpoint.url + "/v1", "model": "=unpriced"}
        agents = {name: {"adapter": "builtin", "endpoint": to} for name, to in (("poet", "local"), ("clerk", "free"))}
        config = {"agents": {"shell": SHELL, **agents}, "endpoints": endpoints}
        govern(
            site,
            config | {"gates": {"tests": "echo checked; test ! -e bad"}},
            people=people(site, lead="lead"),
            approvals=[{"paths": ["guarded/**"], "role": "lead", "count": 1}],
            budgets={"task": {"tokens": 5000}, "run": {"tokens": 9000}, "month": {"tokens": 90000}},
        )
        tasks = [
            task("poem", "Write a poem.", agent="poet", title="A poem [bold]in three lines"),
            task("note", "Write a note.", agent="clerk", needs=["poem"]),
            task("bad", "printf '\\033[2J\\342\\200\\256[/nope]\\n'; touch bad", agent="shell", attempts=2),
            task("never", "true", agent="shell", needs=["bad"]),
            task("guarded", "mkdir guarded; echo kept > guarded/file", agent="shell", needs=["note"]),
        ]
        ran = site.run(*tasks)
    assert ran.code == 3, ran
    return site, ran.json["run"]
