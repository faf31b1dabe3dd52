from functools import cache

import pytest
from django.conf import settings

from apps.workflows.embedder import Child
from apps.workflows.meaning.embedding import ModelError


@cache
def _problem():
    try:
        Child(settings.EMBEDDING_MODEL).end()
    except ModelError as error:
        if "could not be downloaded" not in str(error):
            raise
        return str(error)
    return None


def require_model():
    if problem := _problem():
        pytest.skip(problem)
