from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from evals_site.errors import OperatorError, need_scale_extra

ON_DISK = "apps.core.stored_files.DurableStorage"
FORMS = "s3://KEY:SECRET@BUCKET/PREFIX?endpoint=URL&region=NAME or file:///FOLDER"


def storage_at(url: str) -> dict[str, Any]:
    """Django's settings for EVALS_STORAGE_URL. With none, files lie in the data folder."""
    if not url:
        return {"BACKEND": ON_DISK}
    parts = urlsplit(url)
    if parts.scheme == "file" and not parts.netloc and parts.path.startswith("/"):
        return {"BACKEND": ON_DISK, "OPTIONS": {"location": unquote(parts.path)}}
    query = dict(parse_qsl(parts.query))
    bucket = parts.netloc.rpartition("@")[2]
    if parts.scheme != "s3" or not bucket or ":" in bucket or set(query) - {"endpoint", "region"}:
        raise OperatorError(f"EVALS_STORAGE_URL must be {FORMS}, with any / in SECRET as %2F.")
    need_scale_extra("storages", "EVALS_STORAGE_URL")
    options = {"bucket_name": bucket, "location": unquote(parts.path).strip("/")}
    options |= {"endpoint_url": query.get("endpoint", ""), "region_name": query.get("region", "")}
    given: dict[str, Any] = {name: value for name, value in options.items() if value}
    if parts.username:
        given |= {
            "access_key": unquote(parts.username),
            "secret_key": unquote(parts.password or ""),
            "security_token": None,  # One in the environment belongs to another key.
        }
    return {"BACKEND": "apps.core.buckets.Bucket", "OPTIONS": given}
