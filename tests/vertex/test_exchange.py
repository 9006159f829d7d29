"""Trainers and the tree's messages, with queues in place of sockets so that every message can be read."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import numpy as np
import pytest
from scipy import stats

from hashmesh_core.errors import DeniedError
from hashmesh_core.model import Recipe
from hashmesh_core.training.privacy import without_sets_rare_in_all
from hashmesh_core.training.site import Site, select
from hashmesh_core.training.steps import Iteration, Report, Sum
from hashmesh_core.vectors import Schema
from hashmesh_proto.v1 import peer_pb2
from hashmesh_store.items import as_labels
from hashmesh_vertex.exchange import Exchanger
from hashmesh_vertex.masks import KeyPair
from hashmesh_vertex.neighbours import Mailbox
from tests.support.data import blobs
from tests.support.training import topology_of


class QueueWire:
    def __init__(self, name, queues, log):
        self.name, self.queues, self.log = name, queues, log

    def send(self, receivers, step, round_number, arrays):
        for receiver in receivers:
            self.log[self.name].append({key: np.array(array) for key, array in arrays.items()})
            self.queues[self.name, receiver].put(self.log[self.name][-1])

    def receive(self, sender, step, round_number):
        return self.queues[sender, self.name].get(timeout=60)


def run_on_a_line(trainers, masked):
    """The result of each trainer, and all that each vertex sent."""
    places, log = topology_of(len(trainers), "line").places(), defaultdict(list)
    queues = {(name, other): Queue() for name, place in places.items() for other in place.neighbours}
    keys = {name: KeyPair() for name in places}

    def drive(name, steps):
        partners = {other: pair.public for other, pair in keys.items() if other != name}
        masks = keys[name].masks(name, "job", partners) if masked else None
        exchanger, answer = Exchanger(places[name], QueueWire(name, queues, log), masks), None
        try:
            while True:
                request = steps.send(answer)
                answer = None if isinstance(request, Report | Iteration) else exchanger.answer(request)
        except StopIteration as stop:
            return stop.value

    with ThreadPoolExecutor(len(trainers)) as pool:
        return list(pool.map(drive, places, trainers)), log


def summing(arrays):
    return (yield Sum("test", arrays))


def test_a_single_precision_sum_travels_in_half_the_bytes_and_arrives_as_float64():
    def steps(number):
        return (yield Sum("test", {"x": np.full(4, number / 3)}, single=True))

    results, sent = run_on_a_line([steps(number) for number in range(3)], masked=False)
    (total,) = filter(None, results)
    assert total["x"].dtype == np.float64
    np.testing.assert_allclose(total["x"], 1, rtol=1e-6)
    assert sent["v0"][0]["x"].dtype == np.float32


def test_a_masked_sum_equals_the_plain_one():
    generator = np.random.default_rng(0)
    sites = [
        {
            "mixed": generator.normal(size=(50, 4)) * [1e-6, 1, 1e3, 1e6],
            "tiny": generator.normal(size=3) * 1e-60,
            "count": np.array(number * 1000),
            "zeros": np.zeros(2),
        }
        for number in range(5)
    ]
    (masked,), (plain,) = (
        filter(None, run_on_a_line(list(map(summing, sites)), flag)[0]) for flag in (True, False)
    )
    assert masked["count"] == 10_000
    for name, total in plain.items():
        np.testing.assert_allclose(masked[name], total, rtol=1e-12)


@pytest.mark.parametrize("own", [np.zeros(20_000), np.linspace(-1e9, 1e9, 20_000)])
def test_what_a_parent_gets_from_a_leaf_is_uniform_noise_whatever_the_leaf_holds(own):
    def sent():
        return run_on_a_line(
            [summing({"x": own}), *(summing({"x": np.ones(20_000)}) for _ in range(2))], True
        )[1]["v0"]

    first, second = sent(), sent()
    for message, again in zip(first, second, strict=True):
        counts = np.bincount(message["x"].reshape(-1).view(np.uint8), minlength=256)
        assert stats.chisquare(counts).pvalue > 1e-9
        assert not (message["x"] == again["x"]).any()
    assert all(abs((limb.view(np.int64) / 2.0**63) @ np.sign(own)) < 600 for limb in first[-1]["x"])


def messages_of_training(sites, method, settings, masked, secret=lambda: None):
    trainers = []
    for number, (vectors, classes) in enumerate(sites):
        generator = secret()
        chosen = select(np.arange(len(vectors)), as_labels(classes), len(sites), 0, generator)
        degree = 1 if number in (0, len(sites) - 1) else 2
        site = Site(Schema(12), vectors, chosen.rows, chosen.labels, len(sites), degree, generator)
        trainers.append(Recipe.of(method, settings).steps(site))
    return run_on_a_line(trainers, masked)[1]


METHODS = [
    ("supdish", {"anchors": 30}),
    ("supdish", {"anchors": 30, "consensus": "exact"}),
    ("itq", {}),
    ("lsh", {}),
]


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_no_message_holds_a_row_even_without_masks(method, settings):
    sites = [blobs(120, seed=seed) for seed in range(3)]
    rows = np.vstack([vectors for vectors, _ in sites]).astype(float)

    def holds_a_row(array):
        for flat in (array.ravel().astype(float), array.T.ravel().astype(float)):
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(flat, (0, 12)), 12)
            if ((windows**2).sum(1)[:, None] + (rows**2).sum(1) - 2 * windows @ rows.T < 1e-3).any():
                return True
        return False

    assert holds_a_row(np.r_[0.5, rows[200], 0.5])
    sent = messages_of_training(sites, method, settings, masked=False)
    assert len(sent) == 3
    assert not any(
        holds_a_row(array) for log in sent.values() for message in log for array in message.values()
    )


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_a_small_private_site_sends_the_same_whatever_its_rows_are(method, settings):
    """So nothing can be solved for, even by one who could take the masks off."""

    def sent(small_site):
        sites = [small_site, blobs(150, seed=1), blobs(150, seed=2)]
        return messages_of_training(sites, method, settings, False, lambda: np.random.default_rng(5))["v0"]

    np.testing.assert_equal(sent(blobs(99, seed=3)), sent(blobs(1, seed=4)))


def test_a_private_site_holds_out_other_rows_each_job_and_drops_labels_that_single_out_a_row():
    labels = as_labels(["rare", *["common"] * 119])
    first, second = (select(np.arange(120), labels, 3, 0, np.random.default_rng(seed)) for seed in (1, 2))
    assert len(set(first.rows) ^ set(second.rows)) >= 10
    assert set(first.labels.tolist()) == {("common",), ()}
    few = select(np.arange(500), as_labels(["a"] * 50 + [None] * 450), 3, 0, np.random.default_rng(1))
    assert not few.labels.labelled().any()


def test_no_total_is_left_to_a_few_rows():
    """Each of these would let everyone solve for rows from the totals, masks or none."""
    vectors, classes = blobs(300)
    vectors[:, 5], vectors[7, 5], vectors[9, 6] = 0, 3, 1e6
    labels = as_labels([[0, 1]] * 4 + ["rare"] * 12 + list(classes[16:]))
    site = Site(Schema(12), vectors, np.arange(300), labels, secret=np.random.default_rng(0))
    rows = np.vstack([chunk for _, chunk in site.chunks()])
    assert not rows[:, 5].any()
    assert rows[:, 6].max() < 5
    np.testing.assert_array_equal(np.median(rows, axis=0), np.median(vectors.astype(float), axis=0))

    def usable(n_sites):
        steps = [without_sets_rare_in_all(labels, private=True) for _ in range(n_sites)]
        return run_on_a_line(steps, masked=n_sites > 1)[0][0].tolist()[:16]

    assert usable(1) == [("0",)] * 4 + [()] * 12
    assert usable(2) == [("0",)] * 4 + [("rare",)] * 12


def test_the_mailbox_ignores_late_and_repeated_chunks_and_refuses_strangers():
    mailbox = Mailbox()
    mailbox.senders = frozenset(["v1"])

    def put(round_number, index, data, sender="v1"):
        mailbox.put(
            peer_pb2.Chunk(sender=sender, step="C", round=round_number, index=index, count=2, data=data)
        )

    for chunk in [(2, 1, b"d"), (1, 1, b"b"), (1, 0, b"a"), (1, 0, b"again")]:
        put(*chunk)
    assert mailbox.take("v1", "C", 1) == b"ab"
    put(1, 0, b"late")
    put(2, 0, b"c")
    assert mailbox.take("v1", "C", 2) == b"cd"
    with pytest.raises(DeniedError, match="'v9' is not a neighbour"):
        put(3, 0, b"", "v9")
