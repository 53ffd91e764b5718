"""Azure Blob Storage, with the account's key or a shared access signature."""

from datetime import datetime
from typing import Any

from adlfs import AzureBlobFileSystem
from azure.core.pipeline.transport import AioHttpTransport
from azure.storage.blob import ImmutabilityPolicy
from azure.storage.blob.aio import BlobServiceClient

from sordino.gateway.pinned_client import Session

from .bucket import Bucket


class Store(Bucket):
    async def connect(self, session: Session, secret: str) -> Any:
        account = str(self.entry.settings.account)
        credential = secret if "sig=" in secret and "&" in secret else {"account_name": account, "account_key": secret}
        transport = AioHttpTransport(session=session, session_owner=False)
        client = BlobServiceClient(self.to.url, credential, transport=transport, retry_total=0)

        class UsesOurSession(AzureBlobFileSystem):  # type: ignore[misc]
            def do_connect(self) -> None:
                self.service_client = client

        # With a key, it looks for no other credential. It can close itself only if it knows its loop.
        return UsesOurSession(
            account_name=account, account_key=secret, max_concurrency=1, **self.options | {"asynchronous": False}
        )

    async def retain(self, path: str, until: datetime) -> datetime | None:
        blob = self.fs.service_client.get_blob_client(*path.split("/", 1))
        await blob.set_immutability_policy(ImmutabilityPolicy(expiry_time=until, policy_mode="Locked"))
        policy = (await blob.get_blob_properties()).immutability_policy
        held: datetime | None = policy.expiry_time
        return held if str(policy.policy_mode).lower() == "locked" else None
