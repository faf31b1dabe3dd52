"""The four kinds of dataset that an agent can have, and what each requires of a row."""

from typing import Any, Literal

from apps.datasets.content import TaskContent
from apps.datasets.files.tables import RowError

Kind = Literal["tune", "evaluate"]
REQUIRED: dict[str, tuple[str, ...]] = {
    "tuning_set": ("prompt", "reference", "guideline", "knowledge"),
    "evaluation_set": ("prompt", "reference"),
    "evaluation_set_prediction": ("prompt", "reference", "response"),
    "evaluation_run_result": ("prompt", "reference", "response"),
}


def check_row(type: str, cells: dict[str, Any]) -> None:
    for name in REQUIRED[type]:
        value = cells.get(name)
        if value is None:
            raise RowError(name, f"It is missing, and a {type} needs it.")
        if name == "knowledge":
            if value != "" and not (
                isinstance(value, list) and all(isinstance(each, str) for each in value)
            ):
                raise RowError(name, 'It must be a list of texts, such as ["a passage"].')
        elif not isinstance(value, str):
            raise RowError(name, "It must be text.")
        elif name == "reference" and not value.strip():
            raise RowError(name, "It is empty.")


def schema_of(type: str) -> dict[str, Any]:
    passages = {"type": "array", "items": {"type": "string"}}
    properties = {
        name: passages if name == "knowledge" else {"type": "string"} for name in REQUIRED[type]
    }
    return {"type": "object", "properties": properties, "required": list(properties)}


def as_row(type: str, task: TaskContent) -> dict[str, Any]:
    """A task added in the dashboard may lack what the type requires, which then reads as empty."""
    blank = {name: [] if name == "knowledge" else "" for name in REQUIRED[type]}
    row = (
        blank
        | task.metadata
        | task.context
        | {"prompt": task.prompt, "reference": task.golden or ""}
    )
    if isinstance(row.get("knowledge"), str):
        row["knowledge"] = [row["knowledge"]]
    return row
