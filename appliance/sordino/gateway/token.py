"""An attempt's credential: a JWT that says what it is good for. Its key exists only in that attempt's door."""

import hmac
import json
import os
import time

from sordino._verify.policy.cards import base64url
from sordino._verify.records import Record


class Token:
    def __init__(self, claims: Record, seconds: float) -> None:
        now = int(time.time())
        parts = ({"alg": "HS256", "typ": "JWT"}, {"iss": "sordino", **claims, "iat": now, "exp": now + int(seconds)})
        signed = ".".join(base64url(json.dumps(part, separators=(",", ":")).encode()) for part in parts)
        self.text = f"{signed}.{base64url(hmac.digest(os.urandom(32), signed.encode(), 'sha256'))}"
        self._deadline = time.monotonic() + seconds

    def is_presented(self, text: str) -> bool:
        """Only one token was ever signed with this key, so comparing is checking. Nothing of the agent's is parsed."""
        return (
            hmac.compare_digest(text.encode(errors="replace"), self.text.encode()) and time.monotonic() < self._deadline
        )
