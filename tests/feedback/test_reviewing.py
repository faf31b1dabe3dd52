import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from apps.datasets.selectors import draft_tasks
from apps.feedback import filling, slots
from apps.feedback.calibration import Study
from apps.feedback.models import Calibration, Item, Queue, Rating
from apps.feedback.questions import Question
from apps.traces import removal
from apps.traces.models import Label, SavedView, Session, Turn
from apps.traces.reach import Reach
from tests.support import factories
from tests.support.factories import GOOD, JUDGE, make_member, make_scorecard, signed_in
from tests.support.otlp import AN_HOUR_AGO, chat

STEPS = [{"label": each} for each in ("Poor", "Fair", "Fine")]
POLICY = {"key": "policy", "kind": "scale", "text": "Policy?", "options": STEPS, "weight": 3}
BETTER = {"key": "better", "kind": "text", "text": "Better?", "required": False}
QUESTIONS = (GOOD, POLICY, BETTER | {"is_correction": True})
FINE = {"good": "True", "policy": "2"}


class Reviewer:
    """Someone whose role may review, and nothing else."""

    def __init__(self, workspace):
        self.member, self.slug = make_member(workspace, "reviewer", granted=False), workspace.slug
        self.client, self.email = signed_in(self.member), self.member.user.email

    def start(self, queue):
        return self.client.post(reverse("feedback:start", args=[self.slug, queue.id]))["Location"]

    def submit(self, url, **answers):
        return self.client.post(url, answers or FINE)["Location"]


@pytest.fixture
def people(workspace):
    return [Reviewer(workspace), Reviewer(workspace)]


@pytest.fixture
def new_queue(api, workspace, people):
    def make(**fields):
        body = {"name": "Daily", "reviewers": [each.email for each in people]} | fields
        body["scorecardId"] = str(make_scorecard(workspace, *QUESTIONS).id)
        return Queue.objects.get(id=api.write("/queues", body)["id"])

    return make


@pytest.fixture
def fill(api, send):
    def add(queue, count):
        numbers = range(1, count + 1)
        send(*(span for n in numbers for span in chat(f"Question {n}", f"Answer {n}", trace=n)))
        api.write(f"/queues/{queue.id}/items", {"traceIds": [f"{n:032x}" for n in numbers]})
        return queue

    return add


def rating_at(url):
    return Rating.objects.get(id=url.split("/")[-2])


def test_a_reviewer_with_no_other_access_rates_what_is_assigned(new_queue, fill, people, api):
    queue, (first, _) = fill(new_queue(), 2), people
    assert "Daily" in first.client.get("/", follow=True).text
    url = first.start(queue)
    assert re.search(r"Answer 1 of 2.*Question \d", first.client.get(url).text, re.DOTALL)
    assert first.submit(first.submit(url, good="False", policy="1")) != url
    assert sorted(Rating.objects.values_list("score", flat=True)) == [0.375, 1]
    assert sorted(Label.objects.values_list("value", flat=True)) == ["high", "low"]
    assert api.get(f"/queues/{queue.id}")["ratingsDone"] == 2
    assert first.client.get(reverse("traces:list", args=[first.slug])).status_code == 403


def test_a_rating_is_closed_to_others_and_once_the_assignment_ends(new_queue, fill, people, api):
    queue, (first, second) = fill(new_queue(), 1), people
    url = first.start(queue)
    assert second.client.get(url).status_code == 404
    assert second.start(queue).endswith("/mine/")
    api.write(f"/queues/{queue.id}", {"reviewers": [second.email]}, 200, "PATCH")
    assert first.client.post(url, FINE).status_code == 403
    assert first.start(queue).endswith("/mine/")
    assert rating_at(second.start(queue)).item == rating_at(url).item


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("needed", [1, 2])
def test_reviewers_at_once_never_share_a_last_slot(new_queue, fill, workspace, needed):
    crowd = [Reviewer(workspace) for _ in range(5)]
    queue = fill(new_queue(reviewers=[each.email for each in crowd], ratingsNeeded=needed), 12)

    def work(reviewer):
        while not (url := reviewer.start(queue)).endswith("/mine/"):
            reviewer.submit(url)
        connection.close()

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(work, crowd))
    assert Rating.objects.count() == 12 * needed
    assert set(Item.objects.values_list("taken", "rated")) == {(needed, needed)}


@pytest.mark.parametrize("bad", [{}, {"policy": "3"}, {"policy": "-1"}, {"policy": "two"}])
def test_a_refused_form_keeps_the_rest(new_queue, fill, people, bad):
    url = people[0].start(fill(new_queue(), 1))
    refused = people[0].client.post(url, {"good": "False", "better": "Say <sorry>"} | bad).text
    assert ("needs an answer" if not bad else "not one of the question") in refused
    for page in (refused, people[0].client.get(url).text):
        assert re.search(r'name="good" value="False"[^>]* checked', page)
        assert "Say &lt;sorry&gt;" in page
    assert rating_at(url).state == "open"


def test_a_double_submit_counts_once_and_adds_one_task(new_queue, fill, people, workspace):
    dataset = factories.make_dataset(workspace)
    url = people[0].start(fill(new_queue(datasetId=str(dataset.id)), 3))
    said = FINE | {"better": "Sorry!", "dataset": dataset.id}
    assert people[0].submit(url, **said) == people[0].submit(url, **said)
    assert sorted(Item.objects.values_list("taken", "rated")) == [(0, 0), (1, 0), (1, 1)]
    (task,) = draft_tasks(dataset).filter(golden="Sorry!")
    assert (task.prompt, rating_at(url).is_revised) == (rating_at(url).turn.title, False)
    people[0].submit(url, **said | {"better": "So sorry!"})
    assert draft_tasks(dataset).get(task_id=task.task_id).golden == "So sorry!"
    assert (draft_tasks(dataset).count(), rating_at(url).is_revised) == (4, True)


def test_a_reviewer_can_write_to_no_dataset_but_the_queues(new_queue, fill, people, workspace):
    own, other = (factories.make_dataset(workspace, name=name) for name in ("Own", "Closed"))
    url = people[0].start(fill(new_queue(datasetId=str(own.id)), 1))
    page = people[0].client.post(url, FINE | {"better": "Sorry!", "dataset": other.id}).text
    assert ("Closed" in page, draft_tasks(other).count()) == (False, 3)


def test_a_scorecard_edited_in_mid_review_loses_no_rating(new_queue, fill, people):
    queue = fill(new_queue(), 2)
    url, scorecard = people[0].start(queue), queue.scorecard
    scorecard.versions.create(number=2, stored_questions=[GOOD | {"key": "new", "text": "Kind?"}])
    scorecard.latest_version = 2
    scorecard.save()
    following = people[0].submit(url)
    assert (rating_at(url).version.number, rating_at(url).answers["policy"]) == (1, 2)
    assert "Kind?" in people[0].client.get(following).text


def test_skip_frees_the_slot_for_someone_who_has_gone_past_it(new_queue, fill, people, workspace):
    queue, (first, second) = fill(new_queue(), 2), people
    skipped = first.start(queue)
    second.submit(second.start(queue))
    assert slots.waiting_for(second.member.user, workspace) == 0
    assert first.submit(skipped, action="skip", good="True").endswith("/mine/")
    assert slots.waiting_for(second.member.user, workspace) == 1
    assert rating_at(second.start(queue)).item == rating_at(skipped).item
    assert "Another reviewer has taken" in first.client.post(skipped, FINE).text
    assert rating_at(skipped).draft["policy"] == ["2"]


def test_going_back_keeps_the_draft_and_a_skipped_answer_can_still_be_rated(
    new_queue, fill, people
):
    first = people[0]
    one = first.start(fill(new_queue(), 2))
    two = first.submit(one, action="skip")
    assert first.submit(two, action="back", policy="1") == one
    assert first.submit(one) == two
    assert re.search(r'name="policy" value="1"[^>]* checked', first.client.get(two).text)


def test_an_answer_left_open_goes_to_someone_else(new_queue, fill, people):
    queue, (first, second) = fill(new_queue(), 1), people
    left = first.start(queue)
    slots.release_lapsed()
    assert second.start(queue).endswith("/mine/")
    Rating.objects.update(touched_at=timezone.now() - timedelta(minutes=31))
    slots.release_lapsed()
    assert rating_at(second.start(queue)).item == rating_at(left).item


def test_asking_for_more_ratings_opens_answers_again(new_queue, fill, people, api):
    queue, (first, second) = fill(new_queue(), 1), people
    first.submit(first.start(queue))
    assert second.start(queue).endswith("/mine/")
    assert api.write(f"/queues/{queue.id}", {"ratingsNeeded": 2}, 200, "PATCH")["name"] == "Daily"
    assert rating_at(second.start(queue)).state == "open"
    assert first.start(queue).endswith("/mine/")


@pytest.mark.django_db(transaction=True)
def test_the_model_the_judge_and_other_ratings_show_only_after(new_queue, people, api, models):
    dataset = factories.make_dataset(people[0].member.workspaces.get(), factories.sums(1), [JUDGE])
    run = factories.evaluate(dataset, "gpt-4o-mini", judge_model="openai:judge")
    queue, (first, second) = new_queue(ratingsNeeded=2), people
    assert api.write(f"/queues/{queue.id}/items", {"runId": str(run.id)})["added"] == 1
    first.submit(first.start(queue), **FINE, better="A first opinion")
    url, hidden = second.start(queue), ("gpt-4o-mini", "As asked.", "A first opinion")
    before = second.client.get(url).text + second.client.post(url, {"good": "True"}).text
    second.submit(url)
    after = second.client.get(url).text
    assert [(each in before, each in after) for each in hidden] == [(False, True)] * 3


@pytest.mark.django_db(transaction=True)
def test_a_judge_is_held_to_what_was_said_before_its_grade_showed(new_queue, people, api, models):
    queue, first = new_queue(), people[0]
    dataset = factories.make_dataset(queue.workspace, factories.sums(1), [JUDGE])
    run = factories.evaluate(dataset, "right", judge_model="openai:judge")
    tied = Calibration(
        workspace=queue.workspace, scorecard=queue.scorecard, question_key="good", definition=JUDGE
    )
    filling.add_attempts(queue=queue, run=run, count=1)
    url = first.start(queue)
    first.submit(url, good="False", policy="0")
    first.submit(url)
    again = Queue.objects.create(workspace=queue.workspace, scorecard=queue.scorecard)
    again.assignments.create(reviewer=first.member.user)
    filling.add_attempts(queue=again, run=run, count=1)
    first.submit(first.start(again))
    (rated,) = Study(tied, Reach([queue.workspace])).rated
    assert (rated.passed, rated.is_revised, rating_at(url).score) == (False, True, 1)


@pytest.mark.django_db(transaction=True)
def test_corrections_of_one_task_make_one_task(new_queue, people, workspace, models):
    source, target = (factories.make_dataset(workspace, factories.sums(1)) for _ in "12")
    queue = new_queue(datasetId=str(target.id))
    filling.add_attempts(queue=queue, run=factories.evaluate(source, "right", "wrong"), count=2)
    for better in ("First", "Second"):
        people[0].submit(people[0].start(queue), **FINE, better=better, dataset=target.id)
    assert [each.golden for each in draft_tasks(target).order_by("position")] == ["1", "Second"]


def test_no_tick_among_faults_is_a_flawless_answer():
    faults = Question(
        kind="many", text="Faults?", options=[{"label": "A", "score": 0}, {"label": "B"}]
    )
    assert [faults.score_of(each) for each in ([], [0, 1], [1])] == [1, 0, None]


@pytest.mark.django_db(transaction=True)
def test_only_a_draw_from_a_run_is_random_and_it_leaves_no_failure_out(new_queue, api, models):
    queue = new_queue()
    dataset = factories.make_dataset(queue.workspace, factories.sums(10))
    body = {"runId": str(factories.evaluate(dataset, "right", "wrong").id)}
    steps = [{"onlyFailed": True}, {"onlyFailed": True}, {"count": 8}, {}, {}]
    added = [api.write(f"/queues/{queue.id}/items", body | each)["added"] for each in steps]
    assert added == [10, 0, 8, 12, 0]
    assert {item.attempt.outcome for item in queue.items.filter(is_random=False)} == {"failed"}
    drawn = list(queue.items.filter(is_random=True).order_by("id").values_list("attempt"))
    assert (len(set(drawn)), drawn == sorted(drawn)) == (20, False)


def test_a_saved_view_is_sampled_and_keeps_filling(new_queue, api, send, workspace):
    def arrive(numbers, name):
        send(*(span for n in numbers for span in chat(trace=n, agent_name=name)))

    arrive(range(1, 601), "support")
    SavedView.objects.create(workspace=workspace, name="Support", query="f=agent%3Dsupport")
    queue, body = new_queue(), {"view": "Support", "samplePercent": 50, "keepAdding": True}
    assert api.write(f"/queues/{queue.id}/items", body)["added"] is None
    first = factories.finish_operations().result["added"]
    assert 260 < first == queue.items.filter(is_random=True).count() < 340
    arrive(range(601, 701), "support")
    arrive(range(701, 801), "sales")
    filling.top_up()
    assert queue.items.count() == first
    factories.finish_turns()
    filling.top_up()
    filling.top_up()
    assert 35 < queue.items.count() - first < 65
    assert set(queue.items.values_list("turn__agent", flat=True)) == {"support"}


@pytest.mark.parametrize(
    "query", ["f=errors<1", "q=Hello", "f=tag!%3Dok", "f=feedback!%3Dyes", "session={}"]
)
def test_chats_picked_by_hand_or_by_outcome_are_not_random(new_queue, pages, send, query):
    send(*chat())
    queue = new_queue()
    url = reverse("feedback:send", args=[queue.workspace.slug])
    url += "?" + query.format(Session.objects.get().id)
    pages.post(url, {"queue": queue.id, "percent": 100, "turns": "last"})
    assert list(queue.items.values_list("is_random", flat=True)) == [False]


def test_a_queue_opens_no_chat_to_someone_whose_role_hides_it(new_queue, fill, workspace):
    queue, member = fill(new_queue(), 1), make_member(workspace)
    member.role.capabilities.append("review")
    member.role.save()
    client, arguments = signed_in(member), [workspace.slug, queue.id]
    assert "Question 1" not in client.get(reverse("feedback:queue", args=arguments)).text
    change = {"name": "Mine", "ratings_needed": 1, "reviewers": [member.user_id]}
    assert (
        "holds real chats"
        in client.post(reverse("feedback:edit_queue", args=arguments), change).text
    )
    direct = {"scorecard": queue.scorecard_id, "trace": f"{1:032x}"}
    assert client.post(reverse("feedback:rate", args=arguments[:1]), direct).status_code == 404


def test_an_answer_can_be_rated_from_its_trace(pages, send, workspace):
    send(*chat())
    given = {"scorecard": make_scorecard(workspace).id, "trace": f"{1:032x}"}
    first, again = (
        pages.post(reverse("feedback:rate", args=[workspace.slug]), given) for _ in "12"
    )
    assert first["Location"] == again["Location"]
    assert "/traces/" in pages.post(first["Location"], {"good": "True"})["Location"]
    assert list(Rating.objects.values_list("score", "is_random")) == [(1, False)]


def test_retention_spares_queued_chats_until_the_queue_is_archived(new_queue, people, api, send):
    queue, old = new_queue(), AN_HOUR_AGO - 10 * 86400
    send(*(span for n in (1, 2, 3) for span in chat(trace=n, at=old)))
    api.write(f"/queues/{queue.id}/items", {"traceIds": [f"{n:032x}" for n in (1, 2)]})
    people[0].submit(people[0].start(queue))

    def kept():
        list(removal.remove_sessions(removal.expired(queue.workspace_id, 1)))
        return Turn.objects.count()

    assert kept() == 2
    api.write(f"/queues/{queue.id}", status=200, method="DELETE")
    factories.finish_operations()
    assert (kept(), Rating.objects.get().state) == (1, "submitted")


@pytest.mark.parametrize("size", [2, 40])
def test_a_longer_queue_takes_no_more_queries(
    new_queue, fill, people, size, django_assert_max_num_queries
):
    url = people[0].start(fill(new_queue(), size))
    with django_assert_max_num_queries(48):
        reply = people[0].client.post(
            url, FINE, headers={"HX-Request": "true", "HX-Target": "rating"}
        )
    assert f"Answer 2 of {size}" in reply.text


def test_a_queue_follows_a_workflow_that_is_merged(new_queue, api):
    old, new = (api.write("/workflows", {"name": name})["id"] for name in ("Old", "New"))
    Queue.objects.filter(id=new_queue().id).update(trace_query=f"f=workflow%3D{old}")
    api.write(f"/workflows/{old}/merge", {"intoId": new}, 200)
    assert Queue.objects.get().trace_query == f"f=workflow%3D{new}"
