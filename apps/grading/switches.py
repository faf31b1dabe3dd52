"""What the deployment's switches allow of criteria."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError

from apps.accounts.models import Deployment
from apps.accounts.services import switches

Stored = Sequence[Mapping[str, Any]]


def check_may_save(criteria: Stored, *, before: Stored = ()) -> None:
    """Those that were there may stay, so that they can be removed one at a time."""
    _check([each for each in criteria if each not in before], "cannot be saved")


def check_may_run(criteria: Stored, dataset_name: str) -> None:
    _check(criteria, f"in {dataset_name} cannot be run")


def _check(criteria: Stored, refusal: str) -> None:
    if criteria and switches().task_engine == Deployment.TaskEngine.PLAIN:
        raise ValidationError(
            f"The criterion “{criteria[0]['name']}” {refusal}: this deployment's task engine is "
            "plain, which grades against the expected answer alone."
        )
    for criterion in criteria:
        if criterion["kind"] == "code_verifier" and not switches().python_criteria_enabled:
            raise ValidationError(
                f"The criterion “{criterion['name']}” {refusal}: Python criteria are off. "
                "The deployment's administrator turns them on under Settings, Deployment."
            )
