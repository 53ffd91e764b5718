"""An attempt's API key: a JWT whose claims say which endpoint and model it is for."""

import hmac
import json
import os
import time
from collections.abc import Mapping

from sordino._verify.policy.cards import base64url


class Token:
    """A token signed with a random key that is then discarded. Only the object that made it can check it."""

    def __init__(self, claims: Mapping[str, str], seconds: float) -> None:
        now = int(time.time())
        header = {"alg": "HS256", "typ": "JWT"}
        payload = {"iss": "sordino", **claims, "iat": now, "exp": now + int(seconds)}
        signed = ".".join(base64url(json.dumps(part, separators=(",", ":")).encode()) for part in (header, payload))
        signature = hmac.digest(os.urandom(32), signed.encode(), "sha256")
        self.text = f"{signed}.{base64url(signature)}"
        self._deadline = time.monotonic() + seconds

    def accepts(self, text: str) -> bool:
        """Return whether `text` is this token, and the token has not expired.

        The key signed only one token, so a comparison is enough, and nothing that the agent sent is parsed.
        """
        is_equal = hmac.compare_digest(text.encode(errors="replace"), self.text.encode())
        return is_equal and time.monotonic() < self._deadline
