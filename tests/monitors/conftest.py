import pytest

from tests.support.factories import JUDGE

FILE = {
    "name": "Live",
    "passMark": 0.5,
    "targets": [{"kind": "traces", "samplePercent": 100}],
    "definitions": [JUDGE],
    "judgeModel": "openai:judge",
}


@pytest.fixture
def create(api, models):
    return lambda status=201, **changes: api.write("/monitors", FILE | changes, status)
