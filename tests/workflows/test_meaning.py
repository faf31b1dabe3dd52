"""Filing, discovery and naming, on made-up vectors."""

import numpy as np
import pytest

from apps.workflows.meaning.classifier import Filer, Lessons
from apps.workflows.meaning.discovery import discover, varied
from apps.workflows.meaning.embedding import Embedder, ModelError
from apps.workflows.meaning.phrases import name_groups
from apps.workflows.meaning.space import Space, unit


class World:
    """A pretend model. `shared` is what all its vectors have in common, as real ones do."""

    def __init__(self, shared):
        self.random = np.random.default_rng(1)
        self.common = shared * self.directions(1)
        self.topics = self.directions(8)
        self.space = Space.of(self.unrelated(64))

    def directions(self, count):
        return unit(self.random.normal(size=(count, 256)))

    def unrelated(self, count):
        return unit(self.directions(count) + self.common)

    def chats(self, count, *topics):
        meaning = unit(self.topics[list(topics)].sum(axis=0)) + 0.7 * self.directions(count)
        return unit(unit(meaning) + self.common)

    def filer(self, workflows, examples=10):
        return Filer(self.space, {n: Lessons(self.chats(examples, n)) for n in range(workflows)})


@pytest.fixture(params=[0.2, 2.0])
def world(request):
    return World(request.param)


def keys(filed):
    return [[key for key, _ in matches] for matches in filed]


@pytest.mark.parametrize(("workflows", "examples"), [(1, 1), (1, 10), (3, 3), (7, 500)])
def test_files_its_own_chats_and_no_others(world, workflows, examples):
    filer = world.filer(workflows, examples)
    assert keys(filer.file(world.chats(20, 0))) == [[0]] * 20
    assert filer.file(np.vstack([world.chats(20, 7), world.unrelated(20)])) == [[]] * 40


def test_nothing_to_file_or_nowhere_to_file_it(world):
    assert world.filer(0).file(world.chats(2, 0)) == [[], []]
    assert world.filer(2).file(world.chats(0, 0)) == []


def test_a_chat_about_two_things_gets_both(world):
    [matches] = world.filer(5).file(world.chats(1, 1, 3))
    assert {key for key, _ in matches} == {1, 3}
    assert 1 >= matches[0][1] >= matches[1][1] > 0


def test_five_workflows_at_most(world):
    same = world.chats(5, 0)
    [matches] = Filer(world.space, dict.fromkeys(range(8), Lessons(same))).file(same[:1])
    assert len(matches) == 5


def test_a_denial_covers_only_near_copies(world):
    denied = world.chats(1, 0)
    filer = Filer(world.space, {"a": Lessons(world.chats(10, 0), denied)})
    assert filer.file(unit(denied + 0.05 * world.directions(3))) == [[]] * 3
    assert keys(filer.file(world.chats(10, 0))) == [["a"]] * 10


@pytest.mark.parametrize("sizes", [[5], [30], [30, 20, 10]])
def test_discovers_the_subjects_and_leaves_strays(world, sizes):
    chats = [world.chats(size, topic) for topic, size in enumerate(sizes)]
    groups = discover(world.space, np.vstack([*chats, world.unrelated(3)]))
    ends = np.cumsum(sizes)
    assert [sorted(group) for group in groups] == [
        list(range(end - size, end)) for size, end in zip(sizes, ends, strict=True)
    ]


def test_repeats_and_noise(world):
    assert discover(world.space, world.chats(1, 0).repeat(6, axis=0)) == [list(range(6))]
    assert discover(world.space, world.unrelated(40)) == []
    assert discover(world.space, world.unrelated(0)) == []


def test_a_varied_sample_covers_every_subject(world):
    chats = np.vstack([world.chats(10, topic) for topic in range(3)])
    assert {index // 10 for index in varied(chats, 3)} == {0, 1, 2}
    assert sorted(varied(chats[:1].repeat(4, axis=0), 9)) == [0, 1, 2, 3]


def test_names():
    rates = ["What is the exchange rate?", "Your exchange rate is bad"]
    assert name_groups([rates, ["I lost my card", "Help, lost my card!"]]) == [
        "Exchange rate",
        "Lost my card",
    ]
    assert name_groups([rates], taken=["exchange rate"]) != ["Exchange rate"]
    assert name_groups([["123"], []]) == ["Other chats", "Other chats 2"]
    assert name_groups([["Где мой заказ?", "мой заказ пропал"], ["我要退款"]]) == [
        "Мой заказ",
        "我要退款",
    ]


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(ModelError, match="has no ONNX file"):
        Embedder(str(tmp_path))
    with pytest.raises(ModelError, match="no model folder"):
        Embedder(str(tmp_path / "missing"))
