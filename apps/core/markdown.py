from functools import cache

from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

LONGEST_RENDERED = 100_000


@cache
def _renderer() -> MarkdownIt:
    # This preset escapes raw HTML and refuses script links. An image would tell its host who
    # is reading, so it stays a link.
    renderer = MarkdownIt("js-default", {"breaks": True}).disable("image")
    # "2*3*4" in a worked sum is not emphasis, so only the doubled marks count.
    for tag in ("em_open", "em_close"):
        renderer.add_render_rule(tag, lambda _, tokens, index, *__: tokens[index].markup)
    return renderer


def render_markdown(text: str) -> SafeString:
    html: str = _renderer().render(text[:LONGEST_RENDERED])
    if len(text) > LONGEST_RENDERED:
        html += "<p class='muted'>Cut here. The raw view has more.</p>"
    return mark_safe(html)
