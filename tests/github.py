"""A scripted GitHub Enterprise Server: the few routes that Sordino calls, and git's own server for the rest."""

import json
import re
import subprocess
from base64 import b64encode
from urllib.parse import parse_qs, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

from scripted import Exchange, Scripted

TOKEN, APP = "an-installations-token", "7"


class Call(Exchange):
    def do_GET(self):
        raw, hub = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server
        path, _, query = self.path.partition("?")
        if not path.startswith("/api/v3/"):
            return self.serve_git(path, query, raw)
        body, path = json.loads(raw or "null"), path.removeprefix("/api/v3")
        hub.calls.append((self.command, path, parse_qs(query), body))
        bearer = self.headers["Authorization"].removeprefix("Bearer ")
        if re.search("/installation$|/access_tokens$", path):
            claims = jwt.decode(bearer, hub.key, ["RS256"]).claims
            assert claims["iss"] == APP and claims["exp"] - claims["iat"] <= 600
        elif bearer != TOKEN:
            return self.whole(b'{"message": "Bad credentials"}', 401)
        pulls = [{"number": n, "html_url": f"{hub.url}/pull/{n}"} | pull for n, pull in enumerate(hub.sent("pulls"), 1)]
        if path.endswith("/pulls"):
            found = [pull for pull in pulls if [f"acme:{pull['head']}"] == parse_qs(query).get("head")]
            return self.whole(json.dumps(pulls[-1] if body else found).encode(), 201 if body else 200)
        return self.whole(json.dumps({"id": 1, "token": TOKEN}).encode(), 201 if body else 200)

    do_POST = do_GET

    def serve_git(self, path, query, raw):
        self.server.on_git()
        if self.server.redirect:
            return self.whole(b"", 302, Location=f"/elsewhere{self.path}")
        if self.headers["Authorization"] != "Basic " + b64encode(f"x-access-token:{TOKEN}".encode()).decode():
            return self.whole(b"", 403)
        env = {"GIT_PROJECT_ROOT": self.server.root, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "app"}
        env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command, "PATH": "/usr/bin:/bin"}
        env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
        env |= {"HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", "")}
        out = subprocess.run(["git", "http-backend"], input=raw, env=env, capture_output=True, check=True).stdout
        head, _, body = out.partition(b"\r\n\r\n")
        return self.whole(body, Content_Type=re.search(rb"Content-Type: (\S+)", head)[1].decode())


class GitHub(Scripted):
    """It goes by a name that only its pinned address can resolve, under a private CA."""

    def __init__(self, root, authority):
        super().__init__(tls=authority.context())
        self.RequestHandlerClass, self.root, self.key = Call, root, RSAKey.generate_key(2048)
        self.url, self.calls = f"https://model.invalid:{urlsplit(self.url).port}", []
        self.redirect, self.on_git = False, lambda: None

    def sent(self, what):
        return [body for method, path, _, body in self.calls if method == "POST" and f"/{what}" in path]
