"""The mark, in a task's metadata, that makes any failure of it miss the release gate."""

import re
from collections.abc import Mapping
from typing import Any

from django.db.models import BooleanField
from django.db.models.expressions import RawSQL

from apps.core.text import as_text

# Python and PostgreSQL read these alike. Both ignore letter case.
KEY = r"^\s*must[ _-]?pass\s*$"
YES = r"^\s*(true|yes|y|x|1|1\.0|must[ _-]?pass)\s*$"
MARKED_SQL = f"""EXISTS (SELECT FROM jsonb_each_text(metadata) entry
    WHERE entry.key ~* '{KEY}' AND entry.value ~* '{YES}')"""
MARKED = RawSQL(MARKED_SQL, (), output_field=BooleanField())


def _is_key(key: str) -> bool:
    return bool(re.match(KEY, key, re.IGNORECASE))


def is_named(metadata: Mapping[str, Any]) -> bool:
    return any(map(_is_key, metadata))


def is_marked(metadata: Mapping[str, Any]) -> bool:
    values = (value for key, value in metadata.items() if _is_key(key))
    return any(re.match(YES, as_text(value), re.IGNORECASE) for value in values)


def with_mark(metadata: Mapping[str, Any], is_wanted: bool) -> dict[str, Any]:
    others = {key: v for key, v in metadata.items() if not _is_key(key)}
    return others | {"mustPass": True} if is_wanted else others
