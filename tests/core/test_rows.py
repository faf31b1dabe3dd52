import pytest

from apps.core.models import Operation
from apps.core.rows import Select


def test_a_model_with_json_is_refused_since_it_would_be_read_as_text():
    with pytest.raises(TypeError, match=r"Operation\.arguments"):
        Select({"o": Operation}, more="1", rest="FROM core_operation o")
