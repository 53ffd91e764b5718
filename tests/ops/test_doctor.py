"""What `doctor` says of the machine. Its checks of a repository are in test_init.py."""

import pytest

import forger


def finding(site, name, *wrapper):
    ran = site.call(*wrapper, site.bin / "sordino", "doctor", "--json")
    (check,) = [check for check in ran.json["checks"] if check["name"] == name]
    assert ran.code == (0 if ran.json["ok"] else 2)
    return "note" if check["warning"] else check["ok"], check["detail"]


def test_a_key_that_others_can_read_fails(site):
    assert finding(site, "keys")[0] is True
    (site.state / "keys/hmac.key").chmod(0o640)
    assert "chmod 600" in finding(site, "log")[1]


def test_a_clock_that_is_behind_the_log_fails(site):
    assert finding(site, "clock")[0] is True
    forger.rewrite(site.state, [site.records()[0] | {"time": "2999-01-01T00:00:00.000Z"}])
    assert finding(site, "clock")[0] is False


@pytest.mark.parametrize(("size", "result"), [("8m", False), ("500m", "note"), ("4g", True), ("4g,noexec", "note")])
def test_the_disk_is_judged(site, size, result):
    site.state.mkdir()
    script = f'mount -t tmpfs -o size={size} none "$SORDINO_HOME" && exec "$@"'
    assert finding(site, "disk", "unshare", "-rm", "sh", "-c", script, "sh")[0] == result


def test_a_missing_firewall_an_unsigned_install_and_a_doubtful_endpoint_are_notes(site, endpoint, monkeypatch):
    endpoint.files["/v1/models"] = b'{"data": [{"id": "another"}]}'
    monkeypatch.setattr(endpoint.RequestHandlerClass, "date_time_string", lambda _: "Sat, 01 Jan 2000 00:00:00 GMT")
    site.configure(endpoints=endpoint.config())
    checks = {
        check["name"]: check["detail"] for check in site.sordino("doctor", "--json").json["checks"] if check["warning"]
    }
    assert ({"firewall", "install"} <= set(checks), site.sordino("doctor").code) == (True, 0)
    assert all(words in checks["endpoint local"] for words in ("does not list scripted, but: another", "seconds apart"))


@pytest.mark.parametrize(
    ("setting", "value", "remedy"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_parser -r"),
        ("user/max_user_namespaces", "0", "sysctl user.max_user_namespaces="),
        ("kernel/unprivileged_userns_clone", "0", "sysctl kernel.unprivileged_userns_clone=1"),
        ("../../run/.containerenv", "", "--security-opt systempaths=unconfined"),
    ],
)
def test_each_known_obstacle_gets_its_remedy(site, setting, value, remedy):
    # Covering part of /proc stops the real bubblewrap. The settings that explain it are simulated.
    script = "mount -t tmpfs none /proc/sys && mount -t tmpfs none /run && mkdir /proc/sys/kernel /proc/sys/user && "
    script += f'echo {value} > /proc/sys/{setting} && exec "$@"'
    ok, detail = finding(site, "isolation", "unshare", "-rm", "sh", "-c", script, "sh")
    assert (ok, remedy in detail) == (False, True), detail
