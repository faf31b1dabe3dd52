"""promptfoo's tests: their `vars` become inputs, and their assertions criteria."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice, product
from math import prod
from typing import Any

import regex
from django.core.exceptions import ValidationError

from apps.core.text import as_text, excerpt, storable_json
from apps.datasets.files.tables import Row, RowError, Table
from apps.engine.questions import PLACEHOLDER
from apps.grading.definitions import parse_definition

LARGEST_YAML = 16 * 1024**2
MOST_YAML_VALUES = 5_000_000
ASSERTIONS = "__assert"
PROMPT = "__prompt"
EXPECTED = re.compile(r"__expected\d*")
SHORTHAND = re.compile(
    r"(?P<type>(?:not-)?(?:i?contains(?:-\w+)?|is-[\w-]+|equals|starts-with|regex|grade|llm-rubric|fn"
    r"|javascript|python|ruby|eval|file|similar|factuality|model-graded-[\w-]+|g-eval|answer-relevance"
    r"|context-\w+|classifier|moderation|cost|latency|levenshtein|perplexity(?:-score)?|rouge-n|bleu"
    r"|gleu|meteor|webhook|select-best|word-count|finish-reason))"
    r"(?:\((?P<threshold>[\d.]+)\))?(?::\s*(?P<value>.*))?",
    re.DOTALL,
)
MOST_COMBINATIONS = 10_000
TAG = re.compile(r"\{\{[^{}]*\}\}|\{%[^{}]*%\}|\{#[^{}]*#\}")
PATH = re.compile(r"""\w+(?:\.\w+|\[\d+\]|\[["']\w+["']\])*""")
STEP = re.compile(r"\w+")
FILTERS: dict[str, Callable[[Any], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "capitalize": str.capitalize,
    "trim": str.strip,
    "safe": str,
    "dump": lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":")),
}
RUBRICS = ("grade", "llm-rubric", "model-graded-closedqa", "g-eval")


def read_yaml(lines: Iterable[str]) -> Table:
    import yaml

    text = io.StringIO()
    for line in lines:
        # A fence from a chat becomes a comment. One in a value is indented.
        text.write("#" * line.startswith("```") + line)
        if text.tell() > LARGEST_YAML:
            raise ValidationError("A YAML file is limited to 16 MiB. Save the tests as JSONL.")
    try:
        # This loader leaves every value as the text that was typed.
        document = _merged(yaml.load(text.getvalue(), yaml.BaseLoader), [MOST_YAML_VALUES])
    except (yaml.YAMLError, RecursionError) as error:
        cause = excerpt(str(error).replace('in "<unicode string>", ', "at "), 300)
        raise ValidationError(f"This is not valid YAML: {cause}") from None
    return _tests(storable_json(document if isinstance(document, dict) else {"tests": document}))


def _merged(value: Any, budget: list[int]) -> Any:
    """Follows `<<` keys, and stops aliases from multiplying without end."""
    budget[0] -= 1 + (len(value) // 50 if isinstance(value, str) else 0)
    if budget[0] < 0:
        raise ValidationError("The YAML's aliases expand past the limit. Save the tests as JSONL.")
    if isinstance(value, list):
        return [_merged(each, budget) for each in value]
    if not isinstance(value, dict):
        return value
    own = {key: _merged(each, budget) for key, each in value.items()}
    bases = [each for each in _listed(own.pop("<<", [])) if isinstance(each, dict)]
    return {key: each for base in (*reversed(bases), own) for key, each in base.items()}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def flattened(table: Table) -> Table:
    """The same tests in JSON. Any other table is left as it is."""
    if "tests" in table.columns and "prompts" in table.columns:
        return _tests(next(table.rows).cells)
    if "vars" not in table.columns or not {*table.columns} <= {
        "vars",
        "assert",
        "description",
        "metadata",
        "options",
        "threshold",
    }:
        return table
    return _as_table(
        [row] if row.problem else _rows(row.number, row.line, row.cells, {}) for row in table.rows
    )


def _tests(config: Mapping[str, Any]) -> Table:
    tests = _listed(config.get("tests"))
    if not tests:
        raise ValidationError("The file has no tests.")
    return _as_table(_rows(number, number, test, config) for number, test in enumerate(tests, 1))


def _as_table(tests: Iterator[Iterable[Row]]) -> Table:
    rows = chain.from_iterable(tests)
    opening = list(islice(rows, 1000))
    if not (columns := list(dict.fromkeys(name for row in opening for name in row.cells))):
        raise ValidationError(f"{opening[0].place}: {opening[0].problem}")
    return Table(columns, chain(opening, rows), is_grid=False)


def _rows(number: int, line: int, test: Any, config: Mapping[str, Any]) -> Iterator[Row]:
    """One for each combination of the variables that list several values, as promptfoo runs."""
    if not isinstance(test, dict) or not isinstance(test.get("vars") or {}, dict):
        yield Row(number, line, {}, "This test is kept in another file. Import that file.")
        return
    default = _mapping(config.get("defaultTest"))
    given = _mapping(default.get("vars")) | _mapping(test.get("vars"))
    options = _mapping(default.get("options")) | _mapping(test.get("options"))
    expands = str(options.get("disableVarExpansion")).lower() != "true"
    choices = [
        each if expands and isinstance(each, list) and each and isinstance(each[0], str) else [each]
        for each in given.values()
    ]
    if prod(map(len, choices)) > MOST_COMBINATIONS:
        problem = f"Its lists of values make over {MOST_COMBINATIONS:,} combinations."
        yield Row(number, line, {}, problem)
        return
    shared = {f"__metadata:{key}": value for key, value in _mapping(test.get("metadata")).items()}
    if "description" in test:
        shared["__description"] = test["description"]
    shared[ASSERTIONS] = _listed(default.get("assert")) + _listed(test.get("assert"))
    templates = _listed(config.get("prompts"))
    template = templates[0] if len(templates) == 1 and isinstance(templates[0], str) else ""
    for values in product(*choices):
        cells, problem = dict(zip(given, values, strict=True)), ""
        if TAG.search(template):
            cells[PROMPT] = _filled(template, cells)
            if tag := _unfilled(template, cells):
                problem = (
                    f"The prompt's {excerpt(tag)} cannot be filled in. Only the test's variables, "
                    f"their fields and the filters {', '.join(FILTERS)} can."
                )
        yield Row(number, line, cells | shared, problem)


def _value(expression: str, inputs: Mapping[str, Any]) -> str | None:
    path, *filters = (part.strip() for part in expression.split("|"))
    value: Any = inputs
    for step in [path] if path in inputs else STEP.findall(path) if PATH.fullmatch(path) else [""]:
        if isinstance(value, list):
            value = {str(at): each for at, each in enumerate(value)}
        if not isinstance(value, Mapping) or step not in value:
            return None
        value = value[step]
    for name in filters:
        if name not in FILTERS:
            return None
        value = FILTERS[name](value if name == "dump" else as_text(value))
    return as_text(value)


def _filled(template: str, inputs: Mapping[str, Any]) -> str:
    def fill(found: re.Match[str]) -> str:
        return found[0] if (value := _value(found[1], inputs)) is None else value

    return PLACEHOLDER.sub(fill, template)


def _unfilled(template: str, inputs: Mapping[str, Any]) -> str | None:
    """Looks at the template, since a variable's own text may hold braces."""
    for tag in TAG.findall(template):
        found = PLACEHOLDER.fullmatch(tag)
        if not found or _value(found[1], inputs) is None:
            return str(tag)
    return None


def refuse_files(variables: Mapping[str, Any]) -> None:
    for name, value in variables.items():
        for each in _listed(value):
            if isinstance(each, str) and each.startswith(("file://", "package:")):
                raise RowError(
                    name, f"Its value is kept in {excerpt(each)}. Put the text itself in the test."
                )


def is_promptfoo(columns: Iterable[str]) -> bool:
    return any(column == ASSERTIONS or EXPECTED.fullmatch(column.lower()) for column in columns)


def assertions_in(column: str, cell: Any) -> list[Any]:
    if column == ASSERTIONS:
        return _listed(cell)
    if not (text := as_text(cell or "")).strip():
        return []
    match = SHORTHAND.fullmatch(text.strip())
    if not match or not (match["value"] or "-" in match["type"] or match["threshold"]):
        return [{"type": "equals", "value": text}]
    is_list = match["type"].endswith(("-all", "-any"))
    value = (
        [each.strip() for each in (match["value"] or "").split(",")] if is_list else match["value"]
    )
    return [{"type": match["type"], "value": value, "threshold": match["threshold"]}]


def convert(
    assertions: list[Any], inputs: Mapping[str, Any], golden: str | None
) -> tuple[list[dict[str, Any]], str | None, list[str]]:
    """The criteria, the expected answer, and the types of the assertions that have no equal."""
    criteria: dict[str, dict[str, Any]] = {}
    lost = []
    for assertion in map(_mapping, assertions):
        kind, value = as_text(assertion.get("type", "unnamed")), assertion.get("value")
        texts = [
            _filled(as_text(each), inputs)
            for each in (value if isinstance(value, list) else [value])
        ]
        settings = None
        if (
            value not in (None, "", [])
            and "transform" not in assertion
            and not re.search(r"file://|\{[{%]", "".join(texts))
        ):
            if kind == "equals" and golden is None:
                golden = texts[0] if isinstance(value, str) else as_text(value)
                settings = {"match": "json" if isinstance(value, dict | list) else "equals"}
            else:
                settings = _settings(kind, texts, assertion)
        name = as_text(assertion.get("metric") or kind)[:90]
        name += f" {len(criteria) + 1}" * (name.casefold() in criteria)
        given = {"name": name, "kind": "exact_match", "weight": assertion.get("weight") or 1}
        try:
            if settings is None or str(assertion.get("weight")) == "0":
                raise ValidationError("There is no equal.")
            criteria[name.casefold()] = parse_definition(given | settings).as_json()
        except ValidationError:
            lost.append(kind[:40])
    return list(criteria.values()), golden, lost


def _settings(kind: str, texts: list[str], assertion: Mapping[str, Any]) -> dict[str, Any] | None:
    base, is_negated = kind.removeprefix("not-"), kind.startswith("not-")
    if kind in (*RUBRICS, "factuality", "model-graded-factuality"):
        lead = "" if kind in RUBRICS else "The answer contradicts nothing in this: "
        scored = (
            {"passMark": assertion["threshold"]}
            if assertion.get("threshold")
            else {"output": "pass_fail"}
        )
        return {"kind": "llm_judge", "instructions": lead + "\n".join(texts), **scored}
    ignores_case = base.startswith("icontains")
    base, escaped = base.removeprefix("i" * ignores_case), [regex.escape(text) for text in texts]
    if base == "contains":
        return {
            "match": "not_contains" if is_negated else "contains",
            "text": texts[0],
            "ignoreCase": ignores_case,
        }
    pattern = {
        "contains-any": "|".join(escaped),
        "contains-all": r"\A" + "".join(rf"(?=[\s\S]*{each})" for each in escaped),
        "starts-with": rf"\A{escaped[0]}",
        "equals": rf"\A\s*{escaped[0]}\s*\Z",
        "regex": texts[0],
    }.get(base)
    if pattern is None:
        return None
    return {
        "match": "regex",
        "text": rf"\A(?![\s\S]*?(?:{pattern}))" if is_negated else pattern,
        "ignoreCase": ignores_case,
    }
