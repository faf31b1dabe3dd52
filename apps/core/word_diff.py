import re
from difflib import SequenceMatcher

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

MOST_WORDS = 2000  # Matching takes time with the square of the length.
WORD = re.compile(r"\s*(?:[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S)|\s+")


def word_diff(before: str, after: str) -> SafeString:
    old, new = WORD.findall(before), WORD.findall(after)
    matcher = SequenceMatcher(None, old[:MOST_WORDS], new[:MOST_WORDS], autojunk=len(new) > 500)
    html = []
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed = escape("".join(old[old_start:old_end]))
        added = escape("".join(new[new_start:new_end]))
        if change == "equal":
            html.append(str(added))
        else:
            html += [f"<{tag}>{t}</{tag}>" for tag, t in (("del", removed), ("ins", added)) if t]
    if max(len(old), len(new)) > MOST_WORDS:
        html.append(f"\n<i>Only the first {MOST_WORDS:,} words are compared.</i>")
    return mark_safe("".join(html))
