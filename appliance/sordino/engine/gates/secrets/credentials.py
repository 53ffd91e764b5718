"""Finds keys, tokens and passwords, with the log's own patterns and the token patterns of detect-secrets."""

import re
from collections.abc import Iterator
from functools import cache

from sordino.log.credentials import patterns


@cache
def _library_tokens() -> re.Pattern[str]:
    """Return the token patterns of detect-secrets as one expression.

    No detector is created, so none can verify a token online, read settings or obey a pragma.
    """
    from detect_secrets.plugins import (  # It loads `requests`, which most commands should not wait for.
        aws,
        azure_storage_key,
        discord,
        github_token,
        gitlab_token,
        mailchimp,
        pypi_token,
        sendgrid,
        slack,
        square_oauth,
        stripe,
        telegram_token,
    )

    whole = (aws.AWSKeyDetector.denylist[0], *telegram_token.TelegramBotTokenDetector.denylist)
    starts = (
        *azure_storage_key.AzureStorageKeyDetector.denylist,
        *discord.DiscordBotTokenDetector.denylist,
        *github_token.GitHubTokenDetector.denylist,
        *gitlab_token.GitLabTokenDetector.denylist,
        *mailchimp.MailchimpDetector.denylist,
        *pypi_token.PypiTokenDetector.denylist,
        *sendgrid.SendGridDetector.denylist,
        *slack.SlackDetector.denylist,
        *square_oauth.SquareOAuthDetector.denylist,
        *stripe.StripeDetector.denylist,
    )
    forms = [rf"{form.pattern}(?![A-Za-z0-9-])" for form in whole]
    forms += [f"(?i:{form.pattern})" if form.flags & re.IGNORECASE else form.pattern for form in starts]
    return re.compile(rf"(?<![A-Za-z0-9])(?=[\w.:/=+-]{{20}})(?P<form>{'|'.join(forms)})[\w-]*+", re.ASCII)


def private_keys(text: str) -> Iterator[tuple[int, str]]:
    """Yield where each key starts, and its body."""
    return ((at, "".join(lines)) for at, lines in patterns.private_keys(text))


def credentials(text: str, code: bool) -> Iterator[tuple[str, int, str]]:
    """Yield the kind, the place and the value of each token and password."""
    tokens = dict(patterns.tokens(text))
    for match in _library_tokens().finditer(text):
        if patterns.is_filled_in(match["form"]):
            tokens[match.start()] = match[0]
    yield from (("token", at, value) for at, value in tokens.items())
    values = set(tokens.values())
    yield from (("password", at, value) for at, value in patterns.passwords(text, code) if value not in values)
