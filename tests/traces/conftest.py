import json

import pytest


@pytest.fixture
def sessions(api):
    """The listed sessions. Conditions are (field, operator, value)."""

    def listed(*conditions, **query):
        filters = [
            dict(zip(("field", "operator", "value"), each, strict=True)) for each in conditions
        ]
        return api.walk("/traces/sessions", filters=json.dumps(filters), **query)

    return listed


@pytest.fixture
def only(api, sessions):
    """The one session, with its turns."""

    def whole(**query):
        (session,) = sessions(**query)
        return session | {"turns": api.walk(f"/traces/sessions/{session['id']}/turns")}

    return whole
