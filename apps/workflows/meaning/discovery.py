"""Finds the subjects in a pile of chats, without being told how many there are."""

import numpy as np

from apps.workflows.meaning.space import Indexes, Space, Vectors, distinct, likeness, unit

MIN_SIZE = 3
MAX_GROUPS = 200
NEIGHBOURS = 5
# The silhouette alone favours two vague halves in a small pile, and splinters in a large one.
GROUP_COST, SMALL_PILE = 1.2, 300
# Groups this alike are joined. A small group's centre is rough, so it is allowed some slack.
SAME_SUBJECT, SLACK = 0.87, 0.8
# In units of noise, how like the rest of its group a member must be, and the average member.
MEMBER, COHERENT = 3.0, 5.0


def discover(space: Space, vectors: Vectors) -> list[list[int]]:
    """Groups of row numbers, largest first, each with its most typical members first.

    A chat that resembles no others is in no group. Memory grows with the square of the count.
    """
    if len(vectors) < MIN_SIZE:
        return []
    # Repeats add to a group's size, but would otherwise each look like a perfect subject.
    rows, places = distinct(vectors)
    rows = space.centre(rows)
    repeats = np.bincount(places)
    labels, typical = np.full(len(rows), -1), np.ones(len(rows))
    for label, members in enumerate(_join(rows, _cut(rows))):
        if len(members) > 1:
            members = members[likeness(rows[members]) >= MEMBER * space.noise]
        if len(members) > 1:
            typical[members] = likeness(rows[members])
            if typical[members].mean() >= COHERENT * space.noise:
                labels[members] = label
    # A message sent many times is a subject even if nothing else is like it.
    alone = np.flatnonzero((labels < 0) & (repeats >= MIN_SIZE))
    labels[alone] = len(rows) + alone
    order = np.lexsort((places, -typical[places]))
    ordered = labels[places[order]]
    groups = [order[ordered == label].tolist() for label in np.unique(labels[labels >= 0])]
    return sorted((group for group in groups if len(group) >= MIN_SIZE), key=len, reverse=True)


def varied(vectors: Vectors, count: int) -> list[int]:
    """The most typical row, then each time the row least like those already taken."""
    if count < 1 or not len(vectors):
        return []
    taken = [int((vectors @ vectors.mean(axis=0)).argmax())]
    nearest = np.full(len(vectors), -np.inf)
    while len(taken) < min(count, len(vectors)):
        nearest = np.maximum(nearest, vectors @ vectors[taken[-1]])
        nearest[taken[-1]] = np.inf
        taken.append(int(nearest.argmin()))
    return taken


def _cut(rows: Vectors) -> list[Indexes]:
    """Ward's clustering, cut by silhouette."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(rows) <= MIN_SIZE:
        return list(np.arange(len(rows))[:, None])
    tree = linkage(_distances(_smooth(rows)), "ward")
    most = min(MAX_GROUPS, len(rows) // 2)
    counts = np.unique(np.geomspace(2, most, 40).round())
    cuts = [np.unique(fcluster(tree, n, "maxclust"), return_inverse=True)[1] for n in counts]
    scores = np.array([_silhouette(rows, labels) for labels in cuts])
    scores = scores * (1 - 1 / counts) - GROUP_COST * counts / (len(rows) + SMALL_PILE)
    return _members(cuts[int(scores.argmax())])


def _members(labels: Indexes) -> list[Indexes]:
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _smooth(rows: Vectors) -> Vectors:
    """Average each row with its neighbours, which wears away wording and leaves the subject."""
    count = min(NEIGHBOURS, max(1, int(len(rows) ** 0.5 / 2)))
    nearest = np.array([np.argpartition(each, -count)[-count:].copy() for each in rows @ rows.T])
    return unit(unit(rows[nearest].sum(axis=1))[nearest].sum(axis=1))


def _distances(rows: Vectors) -> Vectors:
    """Euclidean, in SciPy's condensed form, and many times faster than its own."""
    pairs = np.concatenate([each[index + 1 :] for index, each in enumerate(rows @ rows.T)])
    return np.asarray(np.sqrt(np.maximum(2 - 2 * pairs, 0)), dtype=np.float32)


def _silhouette(rows: Vectors, labels: Indexes) -> float:
    """By cosine distance, whose mean over a group needs only the group's sum."""
    sizes = np.bincount(labels)
    if len(sizes) < 2:
        return 0
    totals = rows @ np.array([rows[members].sum(axis=0) for members in _members(labels)]).T
    own = np.arange(len(rows)), labels
    inside = 1 - (totals[own] - 1) / np.maximum(sizes[labels] - 1, 1)
    totals[own] = -np.inf
    outside = 1 - (totals / sizes).max(axis=1)
    widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-6)
    return float(np.where(sizes[labels] >= MIN_SIZE, widths, 0).mean())


def _join(rows: Vectors, groups: list[Indexes]) -> list[Indexes]:
    sums = np.array([rows[members].sum(axis=0) for members in groups])
    while len(groups) > 1:
        centres = unit(sums)
        slack = SLACK / np.array([max(len(members), MIN_SIZE) for members in groups])
        similar = np.triu(centres @ centres.T + np.maximum.outer(slack, slack), 1)
        keep, drop = divmod(int(similar.argmax()), len(groups))
        if similar[keep, drop] < SAME_SUBJECT:
            break
        groups[keep] = np.concatenate([groups[keep], groups.pop(drop)])
        sums[keep] += sums[drop]
        sums = np.delete(sums, drop, axis=0)
    return groups
