"""`init`, `keys` and `doctor`. What `init` proposes for each stack is tested in tests/stacks."""

from harness import SHELL, task


def test_init_writes_a_config_that_runs_and_never_overwrites_one(site, endpoint):
    (site.repo / "sordino.yaml").unlink()
    site.commit({"package.json": "{broken"})
    first = site.sordino("init", "--endpoint", endpoint.url, "--model", "scripted")
    assert "package.json is not a JSON object" in first.out
    endpoint.script = lambda x: x.say("```sh\ntouch a\n```" if len(x.body["messages"]) == 2 else "Done.")
    assert site.run(task("a", "make a")).code == 0
    written = site.read("sordino.yaml")
    assert site.sordino("init", "--json").json["created"] is False
    assert site.sordino("init", "--endpoint", endpoint.url, "--model", "other").code == 2
    assert site.read("sordino.yaml") == written


def test_keys_are_made_on_first_use_for_their_owner_alone(site):
    del site.env["SORDINO_HOME"]
    site.env["XDG_STATE_HOME"], site.state = str(site.folder / "xdg"), site.folder / "xdg/sordino"
    printed = site.sordino("keys", "public").out
    assert printed == site.key + "\n" == site.sordino("keys", "public").out
    saved = site.folder / "hmac"
    assert [site.sordino("keys", "hmac", "-o", saved).code for _ in range(2)] == [0, 0]
    assert len(bytes.fromhex(saved.read_text())) == 32
    assert {path.stat().st_mode & 0o777 for path in [saved, *site.state.glob("keys/*")]} == {0o600}
    assert site.state.stat().st_mode & 0o777 == 0o700
    assert (site.sordino("keys", "hmac", "-o", "README").code, site.read("README")) == (2, "start\n")


def test_export_overwrites_nothing_but_a_pack(site):
    assert "no log" in site.sordino("export", "-o", "pack.zip").err
    site.sordino("keys", "public")
    site.git("archive", "-o", "source.zip", "HEAD")
    (site.repo / "link").symlink_to("nowhere")
    assert site.sordino("keys", "hmac", "-o", "link").code == 2
    for target in ("README", "source.zip", "link", site.state / "pack.zip", "absent/pack.zip", "."):
        assert site.sordino("export", "-o", target).code == 2
    assert (site.read("README"), site.records("seal")) == ("start\n", [])
    assert [site.sordino("export", "-o", "pack.zip").code for _ in range(2)] == [0, 0]
    assert site.verify(site.repo / "pack.zip").code == 0


def test_doctor_names_each_part_that_does_not_work(site, endpoint):
    assert site.sordino("doctor", "--json", cwd=site.home).json["ok"] is True
    site.env["KEY"] = "wrong"
    endpoints = endpoint.config() | {"locked": endpoint.config(api_key_env="KEY")["local"]}
    agents = {"shell": SHELL, "absent": {"command": ["nonesuch"]}}
    site.configure(endpoints=endpoints, agents=agents, gates={"fine": "cd . && true", "lost": "X=1 nonesuch"})
    ran = site.sordino("doctor", "--json")
    failed = [check["name"] for check in ran.json["checks"] if not check["ok"]]
    assert (ran.code, failed) == (2, ["endpoint locked", "agent absent", "gate lost"])


def test_init_makes_no_mount_of_a_link_that_came_with_the_clone(site):
    (site.repo / "sordino.yaml").unlink()
    (site.repo / "node_modules").symlink_to(site.signals)
    site.git("add", "node_modules")
    site.commit({"package.json": "{}"})
    assert site.sordino("init").code == 0
    assert ("mounts" in site.read("sordino.yaml"), site.records("trust.granted")) == (False, [])


def test_a_proposed_gate_whose_tool_is_missing_is_pointed_out(site):
    site.commit({"test_a.py": "", "mypy.ini": ""})
    site.write({".venv/pyvenv.cfg": "", ".venv/lib/python3.11/site-packages/mypy/__init__.py": ""})
    (site.repo / "sordino.yaml").unlink()
    said = site.sordino("init").out
    assert ("environment does not seem to have pytest" in said, "have mypy" in said) == (True, False)
