from dataclasses import replace
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from apps.accounts.access import WorkspaceRequest, workspace_access
from apps.accounts.models import Capability
from apps.core.forms import errors_as_messages
from apps.core.pages import go_to, query_number, render_page
from apps.core.paging import PAGE_SIZE
from apps.core.word_diff import word_diff
from apps.runs import caps, charts, overruling, selectors, splits, suspects, task_list
from apps.runs.forms import OverruleForm
from apps.runs.headline import headline, leading_value
from apps.runs.models import Attempt, Outcome, Run
from apps.runs.results import Check, Summary
from apps.runs.summary import summary_of

FILTER_NAMES = ("show", "focus", "criterion", "m", "split")


def _task_filter(request: WorkspaceRequest, run: Run, summary: Summary) -> task_list.TaskFilter:
    return task_list.TaskFilter(
        show=request.GET.get("show", ""),
        focus=min(query_number(request, "focus", leading_value(summary)), len(run.specs) - 1),
        criterion=request.GET.get("criterion", ""),
        words=request.GET.get("q", ""),
        metadata=request.GET.getlist("m"),
    )


@workspace_access(Capability.READ)
@require_GET
def run_detail(request: WorkspaceRequest, run_id: UUID) -> HttpResponse:
    run = selectors.runs(request.workspace).find(run_id)
    summary = summary_of(run)
    wanted = _task_filter(request, run, summary)
    context = {
        "run": run,
        "charged": caps.charged(run),
        "checks": _checks(run, summary),
        "not_run": run.total - run.done,
        "errors": _errors(summary),
        "can_pin": run.is_whole,
        "summary": summary,
        "versions": run.versions.select_related("dataset").order_by("dataset__name"),
        "headline": headline(run, summary),
        "grid": _grid(run, summary),
        "criteria": _criteria_table(summary),
        "chart": charts.cost_chart(summary) if run.finished_at else None,
        "wanted": wanted,
        "focus_label": run.short_labels[wanted.focus],
        "task_filters": _task_filters(run, summary, wanted.focus),
        "kept_filters": [(name, request.GET[name]) for name in FILTER_NAMES if name in request.GET],
    }
    if request.htmx.target != "live":
        context |= _task_page(run, wanted, query_number(request, "after"))
    return render_page(request, "runs/run.html", context, "live", "matrix")


def _task_page(run: Run, wanted: task_list.TaskFilter, after: int) -> dict[str, Any]:
    rows = task_list.task_rows(run, wanted, after=after, limit=PAGE_SIZE + 1)
    if wanted.show == "suspect":
        found = suspects.described(run, [row.number for row in rows])
        rows = [replace(row, reason=each.reason) for row, each in zip(rows, found, strict=True)]
    return {
        "rows": rows[:PAGE_SIZE],
        "next_after": rows[PAGE_SIZE - 1].number if len(rows) > PAGE_SIZE else None,
    }


@workspace_access(Capability.READ)
@require_GET
def split(request: WorkspaceRequest, run_id: UUID) -> HttpResponse:
    run, key = selectors.runs(request.workspace).find(run_id), request.GET.get("split")
    context = {"run": run, "keys": splits.keys_of(run), "split": key and splits.split(run, key)}
    response = render(request, "runs/split.html", context)
    if request.htmx.target == "split":
        page = reverse("runs:detail", args=[request.workspace.slug, run.id])
        response["HX-Replace-Url"] = f"{page}?{urlencode({'split': key or ''})}"
    return response


def _checks(run: Run, summary: Summary) -> list[tuple[Check, list[selectors.BrokenTask]]]:
    checks = summary.gate.checks if summary.gate else []
    tasks = {each.number: each for each in selectors.broken_tasks(run, checks)}
    return [(check, [tasks[number] for number in check.task_numbers]) for check in checks]


def _errors(summary: Summary) -> dict[str, int]:
    """What a retry would redo. A criterion can err on an attempt that another failed."""
    judges = (
        max(value.judge_errors, sum(each.errors for each in value.criteria))
        for value in summary.values
    )
    return {"agent": sum(value.agent_errors for value in summary.values), "judge": sum(judges)}


def _task_filters(run: Run, summary: Summary, focus: int) -> list[tuple[str | None, str, int]]:
    filters: list[tuple[str | None, str, int]] = [(None, "All", run.task_count)]
    if focus:
        comparison = summary.comparisons[focus - 1]
        filters.append(("regressed", "Regressed", comparison.regressed))
        filters.append(("improved", "Improved", comparison.improved))
    if run.repeats > 1:
        filters.append(("flaky", "Flaky", summary.flaky_tasks))
    filters += [
        ("failed", "Failed", summary.failed_tasks),
        ("error", "Errors", summary.error_tasks),
    ]
    if summary.suspect_tasks:
        filters.append(("suspect", "Suspect", summary.suspect_tasks))
    return filters


def _grid(run: Run, summary: Summary) -> list[dict[str, Any]]:
    return [
        {
            "value": value,
            "cells": summary.cells[index * run.repeats : (index + 1) * run.repeats],
            "comparison": summary.comparisons[index - 1] if index else None,
        }
        for index, value in enumerate(summary.values)
    ]


def _criteria_table(summary: Summary) -> list[tuple[str, list[Any]]]:
    by_name = [{each.name: each for each in value.criteria} for value in summary.values]
    names = sorted({name for criteria in by_name for name in criteria})
    return [(name, [criteria.get(name) for criteria in by_name]) for name in names]


@workspace_access(Capability.READ)
@require_GET
def task_in_run(request: WorkspaceRequest, run_id: UUID, number: int) -> HttpResponse:
    run = selectors.runs(request.workspace).find(run_id)
    attempts = list(
        selectors.graded_attempts(run).filter(task_number=number).order_by("cell_number")
    )
    if not attempts:
        raise Http404
    wanted = _task_filter(request, run, summary_of(run))
    by_value = selectors.split_by_value(run, attempts)
    shown = [_pick_repeat(request, index, each) for index, each in enumerate(by_value)]
    task, view = attempts[0].revision, request.GET.get("view", "")
    columns = []
    for index, (spec, attempt) in enumerate(zip(run.specs, shown, strict=True)):
        # The baseline has only the expected answer to differ from.
        against = shown[0].answer if index else task.golden if len(shown) == 1 else None
        comparable = view == "diff" and against is not None and attempt.answer is not None
        columns.append(
            {
                "label": spec.label,
                "attempt": attempt,
                "repeats": [
                    (each, _repeat_link(request, index, at))
                    for at, each in enumerate(by_value[index], 1)
                ],
                # An overrule could otherwise change which repeat the page picks.
                "query": _repeat_link(request, index, by_value[index].index(attempt) + 1),
                "diff": word_diff(against or "", attempt.answer or "") if comparable else None,
            }
        )
    context = {
        "run": run,
        "task": task,
        "number": number,
        "columns": columns,
        "view": view,
        "longest_reason": overruling.LONGEST_REASON,
        "wanted": wanted,
        "previous": next(task_list.matching_tasks(run, wanted, after=number, backwards=True), None),
        "next": next(task_list.matching_tasks(run, wanted, after=number), None),
    }
    return render(request, "runs/task.html", context)


def _pick_repeat(request: WorkspaceRequest, value: int, attempts: list[Attempt]) -> Attempt:
    """The repeat asked for, else the first that went wrong, since that is why people come."""
    for choice in request.GET.getlist("repeat"):
        for repeat, attempt in enumerate(attempts, 1):
            if choice == f"{value}.{repeat}":
                return attempt
    wrong = (each for each in attempts if each.outcome not in (Outcome.PASSED, Outcome.NOT_RUN))
    return next(wrong, attempts[0])


def _repeat_link(request: WorkspaceRequest, value: int, repeat: int) -> str:
    query = request.GET.copy()
    others = [each for each in query.getlist("repeat") if not each.startswith(f"{value}.")]
    query.setlist("repeat", [*others, f"{value}.{repeat}"])
    return f"?{query.urlencode()}"


@workspace_access(Capability.WRITE)
@require_POST
def overrule(request: WorkspaceRequest, run_id: UUID, number: int) -> HttpResponse:
    run, form = selectors.runs(request.workspace).find(run_id), OverruleForm(request.POST)
    with errors_as_messages(request):
        if not form.is_valid():
            raise ValidationError("Choose a grade, and whether it should pass or fail.")
        grade_id, verdict = form.cleaned_data["grade"], form.cleaned_data["verdict"]
        if verdict == "undo":
            overruling.undo(actor=request.actor, run=run, grade_id=grade_id)
        else:
            overruling.overrule(
                actor=request.actor,
                run=run,
                grade_id=grade_id,
                passed=verdict == "pass",
                reason=request.POST.get("reason", ""),
            )
    query = request.GET.urlencode()
    return go_to(request, "runs:task", request.workspace.slug, run.id, number, query=query)


@workspace_access(Capability.READ)
@require_GET
def method(request: WorkspaceRequest) -> HttpResponse:
    return render(request, "runs/method.html")
