"""The route for forges' webhooks. The middleware admits a request to it by its signature, and by nothing else."""

import hmac

from fastapi import APIRouter, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from sordino.config.profile import Profile
from sordino.log.writer import Log

from .authentication import HOOKS, Json
from .forges.api import ForgeConnection
from .forges.events import Ignored
from .forges.trigger import start

MIN_SECRET = 16
routes = APIRouter(include_in_schema=False)


class Hooks:
    """The forges that may send webhooks, and their secrets."""

    def __init__(self, profile: Profile) -> None:
        self.links = {
            name: ForgeConnection(profile, name) for name, to in profile.settings.forges.items() if to.secret_env
        }
        self._secrets = {name: link.secret("secret_env").encode() for name, link in self.links.items()}
        for name, secret in self._secrets.items():
            if len(secret) >= MIN_SECRET:
                continue
            message = f"a secret of under {MIN_SECRET} characters can be guessed. Make one with: openssl rand -hex 32"
            raise profile.document.error(("forges", name, "secret_env"), message)

    def is_signed(self, name: str, signature: str, body: bytes) -> bool:
        if name not in self._secrets:
            return False
        right = "sha256=" + hmac.new(self._secrets[name], body, "sha256").hexdigest()
        return hmac.compare_digest(signature.encode(), right.encode())


@routes.post(HOOKS + "{name}")
async def hook(name: str, request: Request) -> Response:
    site, body = request.app.state.site, await request.body()

    def handle() -> Response:
        try:
            with Log(site.home) as log:
                return Json(
                    {"run": start(log, site.hooks.links[name], request.headers.get("x-github-event", ""), body)}, 202
                )
        except Ignored as why:
            return Json({"ignored": str(why)})

    return await run_in_threadpool(handle)
