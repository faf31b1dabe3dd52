import pytest
from django.urls import reverse

from apps.accounts.models import AuditEntry
from tests.support.factories import JUDGE, NUMBER, evaluate, make_dataset, sums

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def run(workspace, models):
    """One answer, which is right, and on which a judge of weight 3 erred."""
    models["mute"] = lambda request: "No verdict"
    dataset = make_dataset(workspace, sums(1), [NUMBER, JUDGE | {"weight": 3}])
    return evaluate(dataset, judge_model="openai:mute")


def grade_ids(api, run):
    return [each["id"] for each in api.walk(f"/runs/{run.id}/tasks")[0]["grades"]]


def standing(api, run):
    status, (attempt,) = api.get(f"/runs/{run.id}/status"), api.walk(f"/runs/{run.id}/tasks")
    return (
        attempt["outcome"],
        attempt["score"],
        status["values"][0]["passRate"],
        status["overruled"],
    )


def test_overruling_keeps_both_verdicts_and_changes_the_results(api, run, owner):
    number, judge = (f"/runs/{run.id}/grades/{each}/overrule" for each in grade_ids(api, run))
    before = api.get(f"/runs/{run.id}/status"), api.walk(f"/runs/{run.id}/tasks")
    api.write(judge, {"passed": False, "reason": "Curt"}, 200, "PUT")
    assert standing(api, run) == ("failed", 0.25, 0, 1)
    api.write(judge, {"passed": True, "reason": "Polite enough"}, 200, "PUT")
    assert standing(api, run) == ("passed", 1, 1, 1)
    grades = api.write(number, {"passed": False, "reason": "No unit"}, 200, "PUT")["grades"]
    assert standing(api, run) == ("failed", 0.75, 0, 2)
    assert [
        (each["passed"], *(each["overrule"][name] for name in ("originalPassed", "reason", "by")))
        for each in grades
    ] == [
        (False, True, "No unit", owner.user.email),
        (True, None, "Polite enough", owner.user.email),
    ]
    for path in (number, judge, judge):
        api.write(path, status=200, method="DELETE")
    assert (api.get(f"/runs/{run.id}/status"), api.walk(f"/runs/{run.id}/tasks")) == before
    audited = AuditEntry.objects.filter(action__startswith="grade.").order_by("id")
    assert [each.after["to"] for each in audited] == [
        *("failed", "passed", "failed", "passed", "judge_error")
    ]


def test_an_overrule_needs_a_reason_a_difference_and_a_grade_of_the_run(api, run):
    number, _ = grade_ids(api, run)
    other = evaluate(make_dataset(run.workspace, sums(1), [NUMBER], name="Other"))
    for grade, body, words in [
        (number, {"passed": False, "reason": " "}, "Give a reason"),
        (number, {"passed": False, "reason": "x" * 2001}, "at most 2,000"),
        (number, {"passed": True, "reason": "Yes"}, "overrules nothing"),
        (grade_ids(api, other)[0], {"passed": False, "reason": "No"}, "does not belong"),
        (10**30, {"passed": False, "reason": "No"}, "does not belong"),
    ]:
        path = f"/runs/{run.id}/grades/{grade}/overrule"
        assert words in api.write(path, body, 400, "PUT")["error"]
    assert standing(api, run) == ("judge_error", None, None, 0)


def test_the_pages_show_who_overruled_and_why(api, pages, run, workspace):
    url = reverse("runs:overrule", args=[workspace.slug, run.id, 1])
    form = {"grade": grade_ids(api, run)[0], "verdict": "fail", "reason": "<i>No unit</i>"}
    page = pages.post(url, form, follow=True).text
    for words in ("&lt;i&gt;No unit", "By owner@example.com", "The criterion had passed it"):
        assert words in page
    matrix = pages.get(reverse("runs:detail", args=[workspace.slug, run.id])).text
    assert "Right number: &lt;i&gt;No unit" in matrix
    assert "No unit" not in pages.post(url, form | {"verdict": "undo"}, follow=True).text
