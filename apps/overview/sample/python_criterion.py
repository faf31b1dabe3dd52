"""A Python criterion, set up but never run: such criteria are off by default."""

from collections.abc import Iterable, Sequence

from apps.accounts.models import Workspace
from apps.benchmarks.axes import Choices
from apps.benchmarks.models import Benchmark
from apps.benchmarks.services import Design, save_benchmark
from apps.datasets import drafts
from apps.datasets import services as datasets
from apps.datasets.content import TaskContent
from apps.grading.definitions import CodeVerifier

NAME = "Overpayments"
CODE = r"""import re


def check(answer, task):
    found = re.findall(r"\$(\d+\.\d\d)", answer)
    assert found, "It names no amount."
    over = float(found[-1]) - float(task.expected.lstrip("$"))
    if over > 0:
        return False, f"It refunds ${over:.2f} too much."
    return True, "It refunds no more than the policy allows."
"""


def set_up_python_criterion(
    workspace: Workspace, tasks: Iterable[TaskContent], models: Sequence[str]
) -> None:
    dataset = datasets.create_dataset(
        workspace=workspace,
        owner=None,
        name=NAME,
        description=(
            "Graded by a Python criterion, so the sample has not run it. The deployment's "
            "administrator turns Python criteria on under Settings, Deployment. "
            f"Then run the evaluation “{NAME}”."
        ),
    )
    # Saved past the switch, which still refuses to run it.
    dataset.draft_criteria = [CodeVerifier(name="Never overpays", code=CODE).as_json()]
    dataset.save(update_fields=["draft_criteria"])
    drafts.append(dataset, tasks)
    datasets.save_version(dataset=dataset, author=None, message="Twenty requests")
    design = Design(NAME, [dataset.id], Choices(models=tuple(models)))
    save_benchmark(benchmark=Benchmark(workspace=workspace), design=design)
