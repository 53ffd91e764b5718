"""The servers that a config or a profile names: model endpoints, package mirrors and the like."""

import ipaddress
import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from .fields import Line, Name, Text, Variable
from .yamlfile import Model

PerMillionTokens = Annotated[Decimal, Field(ge=0, le=1_000_000, decimal_places=6)]
Address = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_address(text)))]
Network = Annotated[str, AfterValidator(lambda text: str(ipaddress.ip_network(text)))]
_FILES = ("ca", "client_cert", "client_key")


def _split(url: str) -> SplitResult:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError("write it as http://HOST:PORT/v1, or with https")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("the URL is recorded, so it may hold no password or query. Use api_key_env for a key")
    if not parts.netloc.isascii():
        raise ValueError("write the host's name in ASCII, in its xn-- form")
    return parts._replace(netloc=parts.netloc.lower())


Url = Annotated[Line, AfterValidator(lambda url: _split(url).geturl().rstrip("/"))]


class Price(Model):
    input: PerMillionTokens
    output: PerMillionTokens

    def in_millionths(self) -> dict[str, int]:
        return {"input": int(self.input * 1_000_000), "output": int(self.output * 1_000_000)}


class Mirror(Model):
    url: Url
    address: Address | None = None


class Remote(Model):
    """A server that the runner itself connects to."""

    url: Url
    address: Address | None = None
    ca: Text | None = None
    client_cert: Text | None = None
    client_key: Text | None = None
    proxy: Url | None = None
    proxy_env: Variable | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if any(getattr(self, name) for name in _FILES) and not self.url.startswith("https:"):
            raise ValueError("`ca` and a client certificate need an https URL")
        if self.client_key and not self.client_cert:
            raise ValueError("`client_key` needs `client_cert`")
        if sum(map(bool, (self.address, self.proxy, self.proxy_env))) > 1:
            raise ValueError("give only one of `address`, `proxy` and `proxy_env`")
        return self

    def anchored(self, folder: Path) -> Self:
        """With its files as real paths, so that moving a link does not go unnoticed."""
        given = {name: path for name in _FILES if (path := getattr(self, name))}
        return self.model_copy(update={name: str(path_from(folder, path).resolve()) for name, path in given.items()})


class Endpoint(Remote):
    model: Line
    protocols: Annotated[list[Literal["chat", "messages", "responses"]], Field(min_length=1)] | None = None
    api_key_env: Variable | None = None
    price: Price | None = None
    max_concurrent: Annotated[int, Field(ge=1, le=10_000)] | None = None

    @field_validator("url")
    @classmethod
    def _base_url(cls, url: str) -> str:
        for route in ("/chat/completions", "/messages", "/responses"):
            url = url.removesuffix(route) if urlsplit(url).path.endswith(route) else url
        versioned = any(name[:1] == "v" and name[1:2].isdigit() for name in urlsplit(url).path.split("/"))
        return url if versioned else url + "/v1"


class Login(Remote):
    """An OpenID provider. Its `url` is the issuer."""

    client_id: Line
    client_secret_env: Variable | None = None
    claim: Line = "sub"
    scopes: list[Name] = []


def path_from(folder: Path, written: str) -> Path:
    return Path(os.path.normpath(folder / os.path.expanduser(written)))
