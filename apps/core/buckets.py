from typing import Any

from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from storages.backends.s3 import S3Storage

from apps.core.uploads import CHUNK


class Bucket(S3Storage):  # type: ignore[misc]
    """Stored files in S3, or in any server that speaks its protocol."""

    def __init__(self, **options: Any) -> None:
        client = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 5},
            max_pool_connections=32,
            # Many compatible servers refuse the newer checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        super().__init__(
            client_config=client,
            transfer_config=TransferConfig(use_threads=False),
            max_memory_size=8 * CHUNK,  # Or the whole of a large upload would be held in memory.
            **options,
        )
