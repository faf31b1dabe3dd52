from decimal import Decimal

import pytest

from apps.core.markdown import render_markdown
from apps.core.templatetags import formats


@pytest.mark.parametrize(
    ("cost", "shown"),
    [("0.0042", "$0.0042"), ("0.5", "$0.50"), ("1234.5", "$1,234.50"), ("0.0000213", "$0.0000213")],
)
def test_small_costs_keep_their_digits(cost, shown):
    assert formats.money(Decimal(cost)) == shown


def test_unknown_is_a_dash_and_rounding_hides_no_miss():
    assert formats.money(None) == formats.percent(None) == "—"
    assert [formats.percent(r) for r in (0.99999, 1, 0.00001)] == ["99.9%", "100.0%", "0.1%"]


def test_stored_values_read_as_words():
    stored = [["evals:read", "evals:write"], [], None, False, 0]
    shown = ["evals:read, evals:write", "none", "none", "no", "0"]
    assert list(map(formats.in_words, stored)) == shown


def test_markdown_runs_no_script_and_loads_no_image():
    text = "**Hi** <script>x</script> ![a](http://example.com/a.png) [b](javascript:alert(1)) 2*3*4"
    html = render_markdown(text)
    assert "<strong>Hi</strong>" in html
    assert "2*3*4" in html
    assert not any(part in html for part in ("<script", "<img", 'href="javascript'))
