import json
import re

import pytest
from django.urls import reverse
from hypothesis import assume, given
from hypothesis import strategies as st

from apps.accounts.models import AuditEntry
from apps.accounts.services import create_workspace
from apps.feedback.models import Calibration, Queue, Scorecard
from apps.feedback.question_keys import EditedQuestion, with_keys
from apps.feedback.questions import Option
from apps.feedback.scorecard_forms import read_choice, write_choice
from apps.traces.models import Label, Turn
from tests.support import factories
from tests.support.api import Api
from tests.support.otlp import chat

RIGHT = {"kind": "yes_no", "text": "Is it right?"}
TONE = {"kind": "one", "text": "Tone?", "options": [{"label": "Warm"}, {"label": "Cold"}]}
FIX = {"kind": "text", "text": "Better answer?", "isCorrection": True}


def typed(*questions, **fields):
    rows = {f"q{n}-{name}": v for n, each in enumerate(questions) for name, v in each.items()}
    slots = [f"q{n}" for n in range(len(questions))]
    return {"name": "Refunds", "scope": "workspace", "slot": slots} | rows | fields


def url(name, workspace, *ids):
    return reverse(f"feedback:{name}", args=[workspace.slug, *ids])


def create(api, *questions, status=201, **fields):
    body = {"name": "Refunds", "questions": list(questions or [RIGHT])} | fields
    return api.write("/scorecards", body, status)


def update(api, scorecard, status=200, **body):
    return api.write(f"/scorecards/{scorecard['id']}", body, status, "PATCH")


def keys(scorecard):
    return [each["key"] for each in scorecard["questions"]]


def test_the_builder_saves_every_kind_and_an_untouched_form_makes_no_version(pages, workspace, api):
    skill = factories.make_skill_version(workspace).skill
    assert (
        "checked"
        in re.search(
            f"<input[^>]*{skill.id}[^>]*>",
            pages.get(url("new_scorecard", workspace), {"skill": skill.id}).text,
        )[0]
    )
    form = typed(
        RIGHT | {"good_answer": "no", "weight": "2.5", "required": "on", "steps": "left over"},
        {"kind": "scale", "text": "Policy?", "steps": "Bad = 0\r\n\r\nGood", "good_answer": "no"},
        {"kind": "many", "text": "Faults?", "choices": "Wrong amount = 0\nTone=0,5\nx = 5 ="},
        {"kind": "text", "text": "Better?", "is_correction": "on"},
        scope="skills",
        skills=[skill.id],
    )
    assert pages.post(url("new_scorecard", workspace), form).status_code == 302
    (saved,) = api.get("/scorecards")
    right, policy, faults, better = saved["questions"]
    assert (saved["kind"], saved["scopes"][0]["skillId"]) == ("skill_rubric", str(skill.id))
    assert (right["goodAnswer"], right["weight"], right["required"]) == (False, 2.5, True)
    assert [each["label"] for each in policy["options"]] == ["Bad = 0", "Good"]
    options = [tuple(each.values()) for each in faults["options"]]
    assert options == [("Wrong amount", 0), ("Tone", 0.5), ("x = 5", None)]
    assert (better["isCorrection"], better["required"]) == (True, False)

    edit = url("edit_scorecard", workspace, saved["id"])
    shown = pages.get(edit).context["form"]
    rows = [{f.name: f.value() for f in row if f.value()} for row in shown.questions]
    assert pages.post(edit, typed(*rows, **shown.initial)).status_code == 302
    assert api.get("/scorecards") == [saved]
    assert AuditEntry.objects.filter(action__startswith="scorecard.").count() == 1


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        ({"kind": "yes_no", "text": " is it  RIGHT?"}, "Question 1 has the same text"),
        ({"kind": "scale", "text": "Policy?", "steps": "Only"}, "“Policy?”: Give 2 to 10 steps"),
        ({"kind": "one", "text": "Tone?", "choices": "A = 7\nB"}, "score runs from 0 to 1"),
        ({"kind": "one", "text": "Tone?", "choices": "= 1\nB"}, "Each option needs 1 to 300"),
        ({"kind": "yes_no", "text": "Kind?", "weight": "-1"}, "“Kind?”: Weight: Ensure"),
        ({"kind": "yes_no", "text": ""}, "Question 2: Write the question"),
    ],
)
def test_a_refused_form_names_the_question_and_keeps_the_rest(pages, workspace, second, problem):
    page = pages.post(url("new_scorecard", workspace), typed(RIGHT, second, description="Kept"))
    (message,) = page.context["form"].non_field_errors()
    assert (message[:10], problem in message) == ("Question 2", True)
    assert all(each in page.text for each in ('value="Is it right?"', "Kept", 'value="Refunds"'))
    assert not Scorecard.objects.exists()


@pytest.mark.parametrize(
    ("step", "order"),
    [("up:q1", "ba"), ("up:q0", "ab"), ("down:q0", "ba"), ("remove:q0", "b"), ("add", "ab_")],
)
def test_questions_are_rearranged_as_typed(pages, workspace, step, order):
    form = typed({"text": "a", "kind": "scale"}, {"text": "b"}, step=step)
    page = pages.post(url("new_scorecard", workspace), form)
    texts = re.findall(r'name="q\d-text"(?: value="(\w)")?', page.text)
    assert "".join(each or "_" for each in texts) == order
    assert "errorlist" not in page.text


def test_the_preview_saves_nothing(pages, workspace):
    form, target = typed(RIGHT), {"HX-Request": "true", "HX-Target": "preview"}
    assert "Is it right?" in pages.post(url("new_scorecard", workspace), form, headers=target).text
    assert not Scorecard.objects.exists()


def test_a_key_lasts_as_long_as_the_meaning(api):
    first = create(api, RIGHT, TONE)
    right, tone = keys(first)
    assert keys(update(api, first, questions=[TONE, RIGHT | {"weight": 3}])) == [tone, right]
    flipped = RIGHT | {"key": right, "goodAnswer": False}
    assert keys(update(api, first, questions=[flipped])) != [right]
    assert keys(update(api, first, questions=[RIGHT])) == [right]
    reworded = RIGHT | {"key": right, "text": "Correct?"}
    claimed = reworded | {"onlyWordingChanged": True}
    assert keys(update(api, first, questions=[claimed])) == [right]
    both = update(api, first, questions=[RIGHT, reworded])
    assert keys(both) == [f"{right}_2", right]
    assert update(api, first, questions=both["questions"])["version"] == 6
    versions = api.walk(f"/scorecards/{first['id']}/versions", limit=4)
    assert [each["number"] for each in versions] == [6, 5, 4, 3, 2, 1]
    assert versions[-1]["questions"] == first["questions"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"kind": "many"}, "Its kind changed"),
        ({"options": TONE["options"][::-1]}, "order of options"),
        ({"options": [*TONE["options"], {"label": "Flat"}]}, "number of options"),
        ({"key": "other"}, "no earlier question"),
    ],
)
def test_more_than_wording_cannot_keep_a_key(api, change, problem):
    saved = create(api, TONE)
    claimed = saved["questions"][0] | {"onlyWordingChanged": True} | change
    assert problem in update(api, saved, 400, questions=[claimed])["error"]


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.integers(0, 6), min_size=1)))
def test_no_edits_give_two_questions_one_key_or_change_a_saved_set(edits):
    earlier = []
    for edit in edits:
        old = list(dict.fromkeys(each.key for each in earlier))
        claims = [old.pop(n) if n < len(old) else "" for n in edit.values()]
        edited = [
            EditedQuestion(kind="yes_no", text=text, key=key, only_wording_changed=bool(key))
            for text, key in zip(edit, claims, strict=True)
        ]
        saved = with_keys(edited, earlier)
        earlier = saved + earlier
        assert len({each.key for each in saved}) == len(saved)
        assert all(re.fullmatch(r"q\w{12,19}", each.key) for each in saved)
        assert with_keys([EditedQuestion(**dict(each)) for each in saved], earlier) == saved


@given(st.text("a =01.,e-\n"), st.none() | st.floats(0, 1))
def test_a_choice_reads_back_as_it_was_written(label, score):
    assume(label.strip())
    option = Option(label=label, score=score)
    assert Option(**read_choice(write_choice(option))) == option


def test_limits(api):
    many = [RIGHT | {"text": f"Number {n}?"} for n in range(51)]
    assert "1 to 50" in create(api, *many, status=400)["error"]
    assert "already the corrected" in create(api, FIX, FIX | {"text": "Or?"}, status=400)["error"]
    for fields in ({"name": " "}, {"name": "n" * 101}, {"description": "d" * 1001}):
        create(api, status=400, **fields)
    assert "at least one skill" in create(api, status=400, scope="skills")["error"]
    assert api.get("/scorecards") == []


def test_two_editors_do_not_overwrite_each_other_unawares(pages, workspace, api):
    opened = create(api)
    theirs = update(api, opened, questions=[TONE], revision=opened["revision"])
    assert update(api, opened, questions=[TONE], revision=opened["revision"]) == theirs
    update(api, opened, 409, name="Mine", revision=opened["revision"])
    edit = url("edit_scorecard", workspace, opened["id"])
    page = pages.post(edit, typed(RIGHT | {"text": "Mine?"}, revision=opened["revision"]))
    assert all(each in page.text for each in ("Someone else changed", "Mine?", theirs["revision"]))
    assert api.get("/scorecards") == [theirs]
    pages.post(edit, typed(RIGHT | {"text": "Mine?"}, revision=theirs["revision"]))
    assert api.get("/scorecards")[0]["version"] == 3


def test_only_admins_touch_the_organizations_scorecards(api, workspace):
    shared, own = create(api, scope="organization"), create(api)
    member = factories.make_member(workspace)
    theirs, pages = Api(factories.make_key(member, workspace)), factories.signed_in(member)
    create(theirs, status=403, scope="organization")
    update(theirs, shared, 403, scope="workspace")
    update(theirs, own, 403, scope="organization")
    for name in ("edit_scorecard", "switch_scorecard"):
        assert pages.post(url(name, workspace, shared["id"])).status_code == 403
    page = pages.post(url("new_scorecard", workspace), typed(RIGHT, scope="organization"))
    assert "scope" in page.context["form"].errors
    assert theirs.get("/scorecards") == api.get("/scorecards")
    assert len(theirs.get("/scorecards")) == 2


def test_a_scope_cannot_leave_out_a_workspace_that_uses_it(api, workspace):
    shared = create(api, scope="organization")
    other = create_workspace(organization=workspace.organization, name="Billing")
    queue = Queue.objects.create(workspace=other, name="Daily", scorecard_id=shared["id"])
    assert "hide it from Billing" in update(api, shared, 400, scope="workspace")["error"]
    queue.delete()
    assert update(api, shared, scope="workspace")["workspaceId"] == str(workspace.id)


def test_renaming_reaches_labels_and_the_audit_log(api, send, workspace):
    saved = create(api)
    send(*chat())
    session = Turn.objects.get().session
    label = Label.objects.create(
        workspace=workspace, session=session, kind="review", ref=saved["id"], name="Refunds"
    )
    assert update(api, saved, name="Returns")["version"] == 1
    label.refresh_from_db()
    entry = AuditEntry.objects.get(action="scorecard.changed")
    assert (label.name, entry.before, entry.after) == (
        "Returns",
        {"name": "Refunds"},
        {"name": "Returns"},
    )


def test_schemas_are_the_active_shared_forms_for_any_key(api, pages, owner, workspace):
    shared, off = create(api, scope="organization"), create(api, scope="organization")
    create(api)
    update(api, shared, questions=[TONE])
    pages.post(url("switch_scorecard", workspace, off["id"]), {"active": "no"})
    agents = Api(factories.make_key(owner, workspace, ["evals:read"], agents=["support"]))
    (form,) = agents.get("/feedback/schemas")["schemas"]
    assert (form["scorecardId"], form["number"], form["name"]) == (shared["id"], 2, "Refunds")


def test_judges_come_in_the_order_of_their_questions(api, workspace):
    saved = create(api, RIGHT, TONE)
    for key in reversed(keys(saved)):
        Calibration.objects.create(
            workspace=workspace,
            scorecard_id=saved["id"],
            question_key=key,
            definition=factories.JUDGE,
        )
    judges = api.get(f"/scorecards/{saved['id']}")["judges"]
    assert [(j["name"], j["questionKey"]) for j in judges] == [("Polite", k) for k in keys(saved)]


def test_more_scorecards_take_no_more_queries(api, pages, workspace, django_assert_max_num_queries):
    for number in range(20):
        factories.make_scorecard(workspace, name=f"Card {number}")
    with django_assert_max_num_queries(9):
        assert len(api.get("/scorecards")) == 20
    with django_assert_max_num_queries(14):
        assert "Card 19" in pages.get(url("scorecards", workspace)).text


def test_the_client_edits_what_it_printed(live):
    body = json.dumps({"name": "From a file", "scope": "organization", "questions": [RIGHT]})
    saved = live.evals("scorecards", "create", "--file", "-", stdin=body)
    printed = live.evals("scorecards", "get", saved["id"])
    printed["questions"].append(FIX)
    changed = live.evals(
        "scorecards", "update", saved["id"], "--file", "-", stdin=json.dumps(printed)
    )
    assert (changed["version"], keys(changed)[0]) == (2, keys(saved)[0])
    assert changed in live.evals("scorecards", "list")
    assert "From a file" in [each["name"] for each in live.evals("feedback", "schemas")["schemas"]]
    assert live.evals("scorecards", "results", saved["id"], "--from", "2020-01-01")["answers"] == 0
    assert live.evals("scorecards", "ratings", saved["id"]) == []
