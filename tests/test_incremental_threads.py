"""Threads and processes that share a stream."""

import copy
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import assert_exact, table
from sklearn.base import clone

from pcakit import IncrementalPCA


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("d", [5, 70])
def test_threads_lose_no_rows(d):
    X, stream = table(1200, d), IncrementalPCA(3)

    def add(part):
        at, rows = part
        if at % 3 == 0:
            return stream.merge(IncrementalPCA().partial_fit(rows))
        return pickle.dumps(stream.partial_fit(rows)) if at % 7 == 0 else stream.partial_fit(rows)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, enumerate(np.split(X, 120))))
    assert stream.n_samples_seen_ == len(X)
    assert_exact(stream, X, slack=1e-14)


def test_a_reader_sees_the_stream_after_a_whole_number_of_batches():
    parts = [table(20, 4, seed=seed) + seed for seed in range(60)]
    alone, probe = IncrementalPCA(2, whiten=True), np.ones((1, 4))
    answers = np.array([alone.partial_fit(part).transform(probe)[0] for part in parts])
    stream = clone(alone).partial_fit(parts[0])
    with ThreadPoolExecutor(3) as pool:
        writer = pool.submit(lambda: [stream.partial_fit(part) for part in parts[1:]])
        seen = list(pool.map(lambda _: (stream.transform(probe), stream.mean_), range(300)))
        writer.result()
    for scores, _ in seen:
        assert np.abs(answers - scores).max(axis=1).min() < 1e-9


def test_streams_can_merge_each_other_at_once():
    streams = [IncrementalPCA(2).partial_fit(table(30, 4)) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for call in [pool.submit(streams[i % 2].merge, streams[1 - i % 2]) for i in range(20)]:
            call.result(timeout=30)
    for stream in streams:
        assert stream.n_samples_seen_ >= 330
        assert_allclose(stream.var_, table(30, 4).var(axis=0))


class Stalled:
    """Rows that are not handed over until `resume` is set."""

    def __init__(self, rows):
        self.rows, self.asked, self.resume = rows, threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.asked.set()
        self.resume.wait(30)
        return self.rows


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_copies_and_a_forked_child_go_on_while_another_thread_has_its_turn():
    X = table(90, 4)
    stream, stalled = IncrementalPCA(2).partial_fit(X[:30]), Stalled(X[30:])
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(stream.partial_fit, stalled)
        assert stalled.asked.wait(30)
        copies = [copy.copy(stream), copy.deepcopy(stream), pickle.loads(pickle.dumps(stream))]
        assert [one.partial_fit(X[:5]).n_samples_seen_ for one in copies] == [35] * 3
        if (child := os.fork()) == 0:
            try:
                signal.alarm(20)
                os._exit(stream.partial_fit(X[:7]).n_samples_seen_)
            finally:
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        stalled.resume.set()
        call.result()
    assert os.waitstatus_to_exitcode(status) == 37
    assert_exact(stream, X, slack=1e-14)
