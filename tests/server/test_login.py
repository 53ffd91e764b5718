"""OpenID login: against a real provider in Chromium, and against a scripted one for each thing that can be wrong."""

import json
import re
import socket
import threading
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from browser import chromium
from harness import Site, wait_for
from office import first
from parts.checkers import openid_provider
from served import served

KEY, OTHER = (ECKey.generate_key(parameters={"kid": "one"}) for _ in range(2))


def staffed(site, **login):
    (site.folder / "policy.yaml").write_text(json.dumps({"people": {"dev": {"account": "dev", "roles": []}}}))
    site.profile(policy=str(site.folder / "policy.yaml"), login={"client_id": "sordino", **login})
    assert site.sordino("init").code == 0


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
def test_a_person_logs_in_at_a_real_provider_and_starts_a_run_in_their_own_name(site):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    provider = site.start(openid_provider(), "-p", str(port), "-n", "true", "--user", "dev")
    site.env["CLIENT_SECRET"] = "any"
    staffed(site, url=f"http://127.0.0.1:{port}", client_secret_env="CLIENT_SECRET")
    try:
        wait_for(lambda: listening(port))
        with served(site) as server, chromium() as browser:
            page = browser.new_page()
            page.goto(server.url)
            page.get_by_text("Log in with your organisation").click()
            page.get_by_role("button", name="dev").click()
            page.get_by_role("button", name="New run").click()
            page.get_by_role("textbox").fill("tasks: [{id: a, prompt: touch a}]")
            page.get_by_role("button", name="Start").click()
            page.get_by_text("✓ done").wait_for()
            session = page.evaluate("localStorage.session")
            page.get_by_text("Log out").click()
            page.wait_for_url("**/login*")
            assert server.get("/api/me", session).status == 401
    finally:
        provider.kill()
        provider.communicate()
    assert first(site.records(), "run.started").items() >= {"user": "dev", "via": "login dev"}.items()


class ScriptedProvider(BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        url = self.server.url
        described = {"issuer": url, **{f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token")}}
        self.answer(200, described | {"jwks_uri": url + "/keys", "keys": [KEY.as_dict(private=False)]})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=").decode()
        if challenge == self.server.challenge:
            self.answer(200, {"id_token": self.server.id_token, "error": None, "expires_in": "1h"})
        else:
            self.answer(400, {"error": "invalid_grant"})

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def log_in(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("login"))
    with HTTPServer(("127.0.0.1", 0), ScriptedProvider) as provider:
        provider.url = f"http://127.0.0.1:{provider.server_port}"
        threading.Thread(target=provider.serve_forever, args=(0.02,), daemon=True).start()
        staffed(site, url=provider.url)

        def attempt(key=KEY, alg="ES256", cookie=True, challenge=None, times=1, **changed):
            sent = server.get("/login/provider")
            asked = dict(parse_qsl(urlsplit(sent.headers["location"]).query))
            claims = {"iss": provider.url, "aud": "sordino", "sub": "dev", "nonce": asked["nonce"]}
            claims |= {"iat": int(time.time()), "exp": int(time.time()) + 60} | changed
            provider.id_token = jwt.encode({"alg": alg, "kid": "one"}, claims, key, [alg])
            provider.challenge = challenge or asked["code_challenge"]
            headers = {"Cookie": sent.headers["set-cookie"].split(";")[0]} if cookie else {}
            for _ in range(times):
                reply = server.get(f"/login/callback?code=c&state={asked['state']}", **headers)
            return server, reply, re.search('data-session="(.*?)"', reply.body.decode())[1]

        with served(site) as server:
            yield attempt
        provider.shutdown()


def test_a_login_with_pkce_gives_a_session_whose_cookie_opens_only_the_page(log_in):
    server, reply, session = log_in(amr="pwd", auth_time="0")
    assert server.get("/api/me", session).json["account"] == "dev"
    cookie = reply.headers["set-cookie"].split(";")[0]
    assert [server.get(path, Cookie=cookie).status for path in ("/", "/api/me")] == [200, 401]
    assert server.get("/api/me", cookie.partition("=")[2]).status == 401


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"nonce": "old"}, "nonce"),
        ({"aud": "another"}, "aud"),
        ({"aud": ["sordino", "another"], "azp": "another"}, "azp"),
        ({"aud": ["sordino", "another"]}, "azp"),
        ({"azp": ""}, "azp"),
        ({"exp": None}, "exp"),
        ({"iss": "http://127.0.0.1:1"}, "iss"),
        ({"exp": 1}, "expired"),
        ({"key": OTHER}, "bad_signature"),
        ({"key": OctKey.import_key("x" * 32), "alg": "HS256"}, "not valid"),
        ({"challenge": "of another login"}, "invalid_grant"),
        ({"cookie": False}, "did not begin that login"),
        ({"times": 2}, "used already"),
        ({"sub": '"><b>stranger'}, "nobody with the account &quot;&gt;&lt;b&gt;stranger"),
    ],
)
def test_a_wrong_login_gives_no_session(log_in, wrong, words):
    _, reply, session = log_in(**wrong)
    assert (reply.status, session, words in reply.body.decode()) == (403, "", True), reply.body
