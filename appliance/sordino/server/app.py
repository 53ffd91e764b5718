"""Puts the routes behind the authentication middleware, and turns each kind of error into its status."""

import sqlite3

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from sordino import __version__
from sordino._verify.errors import UsageError
from sordino.errors import Forbidden, NotFound, SordinoError, needing_extra
from sordino.log.recovery import LogDamaged

from . import pages, read_routes, webhooks, write_routes
from .authentication import AuthenticationMiddleware, Json, refusal
from .dependencies import Site
from .forges.trigger import Repeated
from .launch import Busy

_STATUS = {
    SordinoError: 400,
    UsageError: 400,
    Forbidden: 403,
    NotFound: 404,
    Repeated: 409,
    Busy: 429,
    LogDamaged: 503,
    OSError: 503,
    sqlite3.Error: 503,
}


class Refusal(BaseModel):
    error: str


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = (f"{'.'.join(str(part)[:40] for part in each['loc'])}: {each['msg']}" for each in error.errors()[:5])
        return refusal(422, "; ".join(faults))
    if isinstance(error, HTTPException):
        return Json({"error": error.detail}, error.status_code, error.headers)
    return refusal(next(_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS), str(error))


def make_api() -> FastAPI:
    api = FastAPI(
        title="Sordino",
        version=__version__,
        summary="Each route shows part of the log, or does what a command does.",
        docs_url=None,  # Those pages load their scripts from the internet.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": {"model": Refusal, "description": "The cause, and the remedy."}},
    )

    @api.get("/health", openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """Check that the server is up. This needs no token."""
        return {"status": "ok"}

    for routes in (read_routes.routes, read_routes.scraped, write_routes.routes, webhooks.routes, pages.routes):
        api.include_router(routes)
    for kind in (*_STATUS, RequestValidationError, HTTPException):
        api.add_exception_handler(kind, _refuse)
    described = api.openapi()
    described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    described["security"] = [{"token": []}]
    return api


def make_app(site: Site, a2a_at: str | None) -> ASGIApp:
    api = make_api()
    if a2a_at:
        with needing_extra("a2a", "--a2a"):
            from . import a2a
        api.router.routes += a2a.routes(site, a2a_at)
    api.state.site = site
    return AuthenticationMiddleware(api, site.access, site.hooks.is_signed)
