"""A session for a library that speaks HTTP itself. It reaches one admitted destination, whatever the library asks."""

import re

import aiohttp
from yarl import URL

from sordino.errors import SordinoError

from .client import connector, explain
from .destination import Destination

Session = aiohttp.ClientSession
CONNECT_SECONDS = 10


def session_for(to: Destination, most: int) -> Session:
    """Call it on the loop that will use it. `most` bounds the length that a reply may declare."""
    own = URL(to.url)

    async def confine(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        asked = request.url
        if (asked.scheme, asked.host, asked.port) != (own.scheme, own.host, own.port):
            raise SordinoError(f"{to.url} leads on to {asked.origin()}, which is not followed. Give that as the URL.")
        try:
            reply = await send(request)
        except aiohttp.ClientError as error:
            why = re.sub(r"\?\S+", "", explain(to, error))  # A query may hold a signature.
            raise SordinoError(f"cannot reach {to.url}: {why}. Start the server, or mend its settings.") from None
        if request.method != "HEAD" and (reply.content_length or 0) > most:
            reply.close()
            raise SordinoError(f"{to.url} answers with more than {most >> 20} MiB, which Sordino did not write.")
        return reply

    return Session(
        connector=connector(to),
        middlewares=(confine,),
        proxy=to.proxy,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Accept-Encoding": "identity"},
        skip_auto_headers=("Content-Type",),
        auto_decompress=False,
        trust_env=False,
    )
