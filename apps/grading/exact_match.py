"""Criteria that need no model."""

import json
import re
import unicodedata
from collections import deque
from decimal import Decimal
from fractions import Fraction
from typing import Any

import regex

from apps.core.text import excerpt
from apps.grading.definitions import ExactMatch
from apps.grading.verdicts import Evidence, Verdict

REGEX_SECONDS = 1.0
LONGEST_NUMBER = 4000
NUMBER = re.compile(
    r"""
    (?P<minus> (?<![A-Za-z0-9)\]%-]) [-−] [$€£¥]? )?    # Not the minus in "16-3" or "COVID-19".
    (?: (?<![\d/]) (?P<top> \d+ ) / (?P<bottom> [1-9]\d* ) (?! [\d/] | [.,]\d )
      | (?P<decimal>
          (?: (?: \d{1,3} (?: (?: , | \{,\} | [\u202f\u2009] ) \d{3} )+ (?!\d) | \d+ ) (?: \.\d+ )?
            | (?<![\w.)]) \.\d+ )
          (?: [eE] [-+]? \d{1,3} \b )? ) )
    """,
    re.VERBOSE,
)
FENCED = re.compile(r"```[\w-]*\n(.*)```", re.DOTALL)


def grade_exact(criterion: ExactMatch, evidence: Evidence) -> Verdict:
    answer, expected, text = evidence.answer, evidence.expected or "", criterion.text or ""
    if criterion.needs_expected_answer and evidence.expected is None:
        return Verdict.error("The task has no expected answer to compare with.")

    def normal(value: str) -> str:
        # The same visible text can differ in line endings and in how accents are encoded.
        value = unicodedata.normalize("NFC", value.replace("\r\n", "\n"))
        return value.casefold() if criterion.ignore_case else value

    match criterion.match:
        case "equals":
            if normal(answer).strip() == normal(expected).strip():
                return Verdict.of(True, "Equals the expected answer.")
            return Verdict.of(False, f"Expected “{excerpt(expected)}”, got “{excerpt(answer)}”.")
        case "contains" | "not_contains":
            found = normal(text) in normal(answer)
            reason = f"{'Contains' if found else 'Does not contain'} “{excerpt(text)}”."
            return Verdict.of(found == (criterion.match == "contains"), reason)
        case "tool_called":
            called = any(call["name"] == criterion.tool for call in evidence.tool_calls)
            return Verdict.of(called, f"{'Called' if called else 'Never called'} {criterion.tool}.")
        case "regex":
            return _search(text, answer, ignore_case=criterion.ignore_case)
        case "json":
            return _compare_json(answer, expected)
        case "number":
            return _compare_numbers(answer, expected)


def last_number(text: str) -> tuple[Fraction, str] | None:
    """The value of the last number in a text, and how it was written."""
    for match in deque(NUMBER.finditer(text), maxlen=1):
        if len(match[0]) > LONGEST_NUMBER:
            return None
        if match["decimal"]:
            value = Fraction(Decimal(re.sub("[,{}\u202f\u2009]", "", match["decimal"])))
        else:
            value = Fraction(int(match["top"]), int(match["bottom"]))
        return -value if match["minus"] else value, match[0]
    return None


def _compare_numbers(answer: str, expected: str) -> Verdict:
    wanted, given = last_number(expected), last_number(answer)
    if wanted is None:
        return Verdict.error(f"The expected answer has no number: “{excerpt(expected)}”.")
    if given is None:
        return Verdict.of(False, f"Expected {excerpt(wanted[1])}, but the answer has no number.")
    reason = f"Expected {excerpt(wanted[1])}, got {excerpt(given[1])}."
    return Verdict.of(given[0] == wanted[0], reason)


def _search(pattern: str, answer: str, *, ignore_case: bool) -> Verdict:
    flags = regex.IGNORECASE if ignore_case else 0
    try:
        found = regex.search(pattern, answer, flags, timeout=REGEX_SECONDS, concurrent=True)
    except TimeoutError:
        return Verdict.error(f"The pattern took more than {REGEX_SECONDS:g} s on this answer.")
    if found:
        return Verdict.of(True, f"Matches at “{excerpt(found[0])}”.")
    return Verdict.of(False, f"Does not match {excerpt(pattern)}")


def _read_json(text: str) -> Any:
    def number(digits: str) -> tuple[Decimal]:
        return (Decimal(digits),)  # Wrapped, or Python would find true equal to 1.

    fenced = FENCED.fullmatch(text.strip())
    return json.loads(fenced[1] if fenced else text, parse_int=number, parse_float=number)


def _compare_json(answer: str, expected: str) -> Verdict:
    try:
        wanted = _read_json(expected)
    except (ValueError, ArithmeticError, RecursionError) as error:
        return Verdict.error(f"The expected answer is not JSON: {error}.")
    try:
        same = _read_json(answer) == wanted
    except (ValueError, ArithmeticError, RecursionError) as error:
        return Verdict.of(False, f"The answer is not JSON: {error}.")
    return Verdict.of(same, f"{'Equals' if same else 'Differs from'} the expected JSON.")
