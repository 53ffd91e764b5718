"""How the one client reaches an endpoint: TLS, pinned addresses, proxies, and a bound on requests at once."""

import asyncio
import base64
import socket
import time
from contextlib import aclosing
from pathlib import Path

import pytest

from caller import PRELUDE, call
from certificates import Authority
from harness import task, wait_for
from scripted import Scripted, delta
from sordino.config.profile import read_profile
from sordino.config.project import Config
from sordino.config.remotes import Endpoint
from sordino.config.yamlfile import Document
from sordino.gateway.client import Client
from sordino.gateway.destination import admit_endpoint

ASK = "assert send().status == 200"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


def test_a_private_ca_works_once_it_is_named_and_the_message_names_the_certificate(site, authority):
    with Scripted(tls=authority.context()) as server:
        assert "certificate is not trusted" in call(site, ASK, **server.config()["local"]).task("a")["reason"]
        assert "certificate is not trusted" in site.sordino("doctor").out
        site.env["SSLKEYLOGFILE"] = str(site.folder / "secrets")
        saved = site.folder / "saved.pem"
        saved.write_bytes(Path(authority.ca).read_text().replace("\n", "\r\n").encode("utf-16"))
        named = {"url": f"https://model.invalid:{server.server_port}", "address": "127.0.0.1", "ca": "../saved.pem"}
        assert call(site, ASK, **server.config(**named)["local"]).code == 0
        assert server.seen[0].headers["Host"].startswith("model.invalid:")
        assert not (site.folder / "secrets").exists() or b"TRAFFIC" not in (site.folder / "secrets").read_bytes()
        other = named | {"url": f"https://other.invalid:{server.server_port}"}
        assert "mismatch" in call(site, ASK, **server.config(**other)["local"]).task("a")["reason"]
        saved.write_text("junk")
        ran = call(site, ASK, **server.config(**named)["local"])
        assert (ran.code, f"cannot load the certificate {saved}" in ran.err) == (2, True)


def test_a_client_certificate_is_presented_and_its_key_stays_out_of_the_sandbox(site, authority):
    key = str(authority.folder / "client.key")
    with Scripted(tls=authority.context(wants_client=True)) as server:
        settings = server.config(ca=authority.ca)["local"]
        assert "client_cert" in call(site, ASK, **settings).task("a")["reason"]
        settings |= {"client_cert": authority.client, "client_key": key}
        assert call(site, f"{ASK} and not os.path.exists({key!r})", **settings).code == 0
        assert f"and its key {key}" in site.sordino("init").out
        site.configure(endpoints={"local": settings}, mounts=[str(authority.folder)])
        assert "would expose the key" in site.run(task("b", "touch b")).err
        assert call(site, ASK, **settings | {"client_key": str(authority.folder / "server.key")}).code == 2


def test_a_name_is_resolved_once_and_a_later_answer_is_not_used(tmp_path, monkeypatch):
    real, answers = socket.getaddrinfo, ["127.0.0.2", "127.0.0.1"]

    def changing(host, *rest, **more):
        return real(answers.pop() if host == "model.invalid" else host, *rest, **more)

    async def ask(to):
        async with aclosing(Client()) as client:
            return [(await client.request(to, "GET", "/models", {})).status for _ in range(2)]

    monkeypatch.setattr(socket, "getaddrinfo", changing)
    with Scripted() as server:
        endpoint = Endpoint(url=f"http://model.invalid:{server.server_port}", model="m")
        to = admit_endpoint(read_profile(tmp_path, Config(), Document("")), endpoint)
        assert (asyncio.run(ask(to)), answers, to.looked_up) == ([200, 200], ["127.0.0.2"], True)


def test_a_proxy_is_used_only_where_it_is_configured_and_its_password_is_not_recorded(site, endpoint):
    with Scripted("127.0.0.2") as proxy:
        url = proxy.url.replace("//", "//me:the-password@")
        site.env |= dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], url)
        call(site, ASK, **endpoint.config()["local"])
        assert (len(endpoint.seen), proxy.seen) == (1, [])
        call(site, ASK, **endpoint.config(proxy_env="HTTP_PROXY")["local"])
        assert (len(endpoint.seen), proxy.seen[0].path) == (1, endpoint.url + "/v1/chat/completions")
        assert proxy.seen[0].headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"me:the-password").decode()
    assert f"the proxy 127.0.0.2:{proxy.server_port}" in site.verify(site.state).json["checks"]["endpoints"]["detail"]
    assert "broke off" in call(site, ASK, **endpoint.config(proxy_env="HTTP_PROXY")["local"]).task("a")["reason"]
    assert not any(b"the-password" in path.read_bytes() for path in site.state.rglob("*") if path.is_file())
    assert "$UNSET does not hold" in call(site, ASK, **endpoint.config(proxy_env="UNSET")["local"]).err


def at_once(count, **fields):
    return f"""
from concurrent.futures import ThreadPoolExecutor
assert set(ThreadPoolExecutor({count}).map(lambda _: bool(send(**{fields}).read()), range({count}))) == {{True}}
"""


def test_the_bound_on_requests_holds_across_runs(site, endpoint):
    active, peaks = [], []

    def slowly(exchange):
        active.append(exchange)
        peaks.append(len(active))
        wait_for(lambda: len(site.records("attempt.started")) == 2)
        time.sleep(0.1)
        active.remove(exchange)
        exchange.say("hi")

    endpoint.script = slowly
    first = call(site, at_once(5), wait=False, **endpoint.config(max_concurrent=2)["local"])
    second = site.launch(task("b", PRELUDE + at_once(5)))
    site.finish(first)
    site.checked(second)
    assert (max(peaks), len(site.records("model.reply", outcome="complete"))) == (2, 10)


def test_two_hundred_streams_are_open_at_once_and_each_is_recorded(site, endpoint):
    def pieces():
        yield delta("first")
        wait_for(lambda: len(endpoint.seen) == 200)
        yield delta("", "stop")

    endpoint.script = lambda exchange: exchange.stream(pieces())
    assert call(site, at_once(200, stream=True), **endpoint.config()["local"]).code == 0
    assert sorted(record["call"] for record in site.records("model.reply", outcome="complete")) == [*range(1, 201)]
