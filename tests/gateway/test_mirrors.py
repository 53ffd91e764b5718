"""Package mirrors, with real pip, against an index that the test serves."""

import io
import sys
import zipfile

import pytest

from caller import PRELUDE
from certificates import Authority
from harness import task
from scripted import Scripted

WHEEL = "tiny-1-py3-none-any.whl"
INSTALL = f"{sys.executable} -m pip install -q --disable-pip-version-check --retries 0 --target /tmp/t tiny"


def index():
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "# from the mirror\n")
        archive.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.dist-info/RECORD", "")
    return {"/pypi/simple/tiny/": f'<a href="/pypi/{WHEEL}">{WHEEL}</a>'.encode(), f"/pypi/{WHEEL}": wheel.getvalue()}


# Programs reach the second through the proxy variables, and take the first to be their own machine.
@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.slow
def test_an_agent_and_a_gate_install_from_the_mirror_on_the_record(site, host, secure):
    authority = Authority(site.signals)
    with Scripted(host, authority.context() if secure else None) as mirror:
        mirror.files = index()
        env = {"PIP_INDEX_URL": mirror.url + "/pypi/simple", "PIP_CERT": authority.ca}
        site.profile(mirrors={"pypi": {"url": mirror.url + "/pypi/"}}, env=env, mounts=[authority.ca])
        site.configure(gates={"same": f"{INSTALL} && cmp tiny.py /tmp/t/tiny.py"})
        ran = site.run(task("a", f"{INSTALL} && cp /tmp/t/tiny.py ."))
        assert (ran.code, mirror.fetched, site.sordino("doctor").code) == (0, [*index()] * 2, 0), ran
    targets = [f"CONNECT {host}:{mirror.server_port}"] if secure else [f"GET {mirror.url}{path}" for path in index()]
    seen = {(r["task"], r["gate"], site.content(r, "target").decode()) for r in site.records("mirror.reached")}
    assert seen == {(*holder, target) for holder in (("a", None), (None, "same")) for target in targets}
    (reached,) = site.verify(site.state).json["reached"]
    assert (reached["kind"], reached["requests"]) == ("mirror", len(site.records("mirror.reached")))
    assert "FAILED  mirror pypi" in site.sordino("doctor").out


def test_nothing_but_reading_the_mirror_passes(site, endpoint):
    with Scripted("127.0.0.2") as mirror:
        site.profile(mirrors={"pypi": {"url": mirror.url + "/pypi"}})
        tries = [("PUT", f"{mirror.url}/pypi/x"), ("CONNECT", mirror.url[7:]), ("GET", f"{endpoint.url}/pypi/x")]
        tries += [("GET", mirror.url + path) for path in ("/", "/pypi-admin", "/pypi/../x", "/pypi/%2e%2e/x")]
        program = PRELUDE + "".join(f"assert send('', {url!r}, {method!r}).status == 403\n" for method, url in tries)
        site.commit({"tries.py": program})
        site.configure(gates={"tries": "python3 tries.py"})
        ran = site.run(task("a", "python3 tries.py"))
        assert (ran.code, mirror.fetched, mirror.seen, endpoint.fetched) == (0, [], [], []), ran
    assert [len(site.records("door.refused", gate=gate)) for gate in (None, "tries")] == [len(tries)] * 2
    assert "gate tries: refused PUT" in ran.err
    assert site.verify(site.state, "--summary").json["summary"]["runs"][0]["refused_in_all"] == 2 * len(tries)
    assert site.sordino("export", "-o", "../pack.zip").code == 0
    down = PRELUDE + f"got.write(send('', '{mirror.url}/pypi/x', 'GET').read())"
    site.configure(agents={"python": {"command": ["python3", "-c", "{prompt}"]}})
    assert (site.run(task("b", down)).code, "cannot reach the mirror pypi" in site.read("got")) == (0, True)
