"""The sample models: small rule-based programs, each with blind spots of its own."""

import json
import random
import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from apps.overview.sample import shop

SUM = re.compile(r"(-?\d{1,30}) *([-+*]) *(-?\d{1,30})")
ORDER = re.compile(r"\$(?P<price>\d{1,9}\.\d\d) each and came (?P<days>\d{1,9}) days ago")
RETURNED = re.compile(r"(\d{1,9}) arrived broken|no longer want (\d{1,9})")
SHIPPING = re.compile(r"\$(\d{1,9}\.\d\d) for shipping")
GRADED_ANSWER = re.compile(r"<answer-(\w+)>\n(.*)\n</answer-\1>", re.DOTALL)
COURTESY = re.compile(r"\b(sorry|thank|please)", re.IGNORECASE)
SEARCH = "search_help"
EVERY_RULE = frozenset({"courtesy", "members", "restocking", "shipping"})


def clerk(question: str, *, rules: frozenset[str], slips: float = 0) -> str:
    """Works out a refund by the rules it knows. It forgets each with the chance `slips`."""
    order, returned = ORDER.search(question), RETURNED.search(question)
    if not (order and returned):
        return _small_talk(question)
    known = {rule for rule in rules if random.random() >= slips}
    broken = bool(returned[1])
    apology = "I am sorry about that. " if "courtesy" in known else ""
    period = 60 if "members" in known and "a member" in question else 30
    if int(order["days"]) > period:
        return f"{apology}The {period}-day return period is over, so your refund is **$0.00**."
    count = int(returned[1] or returned[2])
    refund = count * Decimal(order["price"])
    steps = [f"{count} items at ${order['price']} come to ${refund:.2f}."]
    if not broken and "restocking" in known:
        refund *= Decimal("0.9")
        steps.append("Unwanted items carry a 10% restocking fee.")
    if "shipping" in known and (shipping := SHIPPING.search(question)):
        refund += Decimal(shipping[1])
        steps.append("As the parcel was late, shipping is refunded too.")
    return f"{apology}{' '.join(steps)} Your refund is **${refund:.2f}**."


class Conversation(NamedTuple):
    instructions: str
    question: str
    tool_results: list[str]


class ToolUse(NamedTuple):
    name: str
    arguments: dict[str, str]


def bookkeeper(said: Conversation, *, row: str) -> str | ToolUse:
    """Adds up the rows that its pattern can read."""
    if not said.tool_results:
        return ToolUse("read_file", {"path": "/input/sales.csv"})
    if len(said.tool_results) > 1:
        return said.tool_results[-1]
    totals: Counter[str] = Counter()
    for goods, count in re.findall(row, said.tool_results[0], re.MULTILINE):
        totals[goods] += int(count)
    content = "".join(f"{goods},{total}\n" for goods, total in totals.items())
    return ToolUse("write_file", {"name": "totals.csv", "content": content})


def file_judge(said: Conversation) -> str | ToolUse:
    """Whatever the criterion says, it only compares the two files named totals.csv."""
    for folder in ("output", "expected")[len(said.tool_results) :]:
        return ToolUse("read_file", {"path": f"/{folder}/totals.csv"})
    written, expected = (set(each.splitlines()) for each in said.tool_results[:2])
    reason = f"These rows differ: {'; '.join(sorted(written ^ expected))}."
    same = written == expected
    return json.dumps({"reason": "The rows agree." if same else reason, "pass": same})


def trainee(said: Conversation) -> str:
    """It knows a rule only if a line of its instructions begins with the rule's name."""
    taught = re.findall(r"^- (\w+):", said.instructions.lower(), re.MULTILINE)
    return clerk(said.question, rules=frozenset({"courtesy", *taught}))


def _small_talk(question: str) -> str:
    if found := SUM.search(question):
        left, right = int(found[1]), int(found[3])
        return str({"+": left + right, "-": left - right, "*": left * right}[found[2]])
    return "I am a sample program. I can only work out refunds and sums."


def look_up_help(question: str) -> list[str]:
    """The two articles that share most words with the question, if they share any."""
    words = set(re.findall(r"[a-z-]{4,}", question.lower())) - {*shop.GOODS, "with", "your"}
    shared = {article: sum(word in article.lower() for word in words) for article in shop.HELP}
    return sorted(filter(shared.get, shared), key=shared.__getitem__, reverse=True)[:2]


def help_desk(question: str) -> str:
    articles = look_up_help(question)
    return f"Thank you for asking. {articles[0]}" if articles else "I do not know."


def old_help_desk(question: str) -> str:
    return help_desk(max(question.split(), key=len))


def librarian(said: Conversation) -> str | ToolUse:
    """It quotes all that the help centre's MCP server finds."""
    if not said.tool_results:
        return ToolUse(SEARCH, {"question": said.question})
    found = said.tool_results[0]
    return f"Thank you for asking. {found}" if found else "I do not know."


def courtesy_judge(material: str) -> str:
    """Whatever the criterion says, it looks only for a polite word."""
    answer = GRADED_ANSWER.search(material)
    word = COURTESY.search(answer[2]) if answer else None
    reason = f"It says “{word[0]}”." if word else "It gives the figure without a kind word."
    return json.dumps({"reason": reason, "pass": bool(word), "score": float(bool(word))})


PROGRAMS: dict[str, Callable[[str], str]] = {
    "basic-clerk": partial(clerk, rules=frozenset({"courtesy", "shipping"})),
    "careful-clerk": partial(clerk, rules=frozenset({"courtesy", "members", "restocking"})),
    "curt-clerk": partial(clerk, rules=EVERY_RULE - {"courtesy"}),
    "hasty-clerk": partial(clerk, rules=EVERY_RULE, slips=0.25),
    "help-desk": help_desk,
    "courtesy-judge": courtesy_judge,
}
AGENT_PROGRAMS: dict[str, Callable[[Conversation], str | ToolUse]] = {
    "trainee": trainee,
    "bookkeeper": partial(bookkeeper, row=r"^(.+),(-?\d{1,9})$"),
    "hasty-bookkeeper": partial(bookkeeper, row=r"^(.+),(\d{1,9})$"),  # It misses returns.
    "file-judge": file_judge,
    "librarian": librarian,
}
