"""Real processes that share a store, are killed, or run out of room."""

import os
import random
import resource
import signal
import time

import numpy as np
import pytest

from molscatter.storage.store import Store
from molscatter.storage.upkeep import compact, find_damage
from tests.commands import processes
from tests.storage.samples import PRESET, Method, chain, features_of, write


def assert_whole(store):
    view = Store(store.path).frozen()
    molecules = list(view.molecules())
    assert [m.id for m in molecules] == view.ids().tolist()
    assert len(set(view.ids().tolist())) == len(molecules)
    if molecules:  # a molecule and its imported value arrive together
        assert view.values("n")[1].tolist() == [int(m.name[1:]) for m in molecules]
    done = np.setdiff1d(view.ids(), view.missing_features(PRESET.settings.key))
    if len(done):
        assert np.array_equal(view.features(PRESET.settings.key, done), features_of(done))
    assert not find_damage(store)


def test_writers_lose_and_duplicate_nothing_and_a_reader_sees_whole_states(store):
    jobs = [range(20), range(29, 9, -1)]
    writers = [processes.Process(target=write, args=(store, numbers)) for numbers in jobs]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        assert_whole(store)
        time.sleep(0.3)
    assert [writer.exitcode for writer in writers] == [0, 0]
    assert_whole(store)
    assert sorted(store.values("n")[1]) == list(range(30))
    assert len(store.labelled(Method())) == store.feature_sets()[0].molecules == 30


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_writer_loses_nothing_that_it_finished(store, sent):
    delays, finished = random.Random(0), 0
    for _ in range(10):
        ours, theirs = processes.Pipe()
        writer = processes.Process(target=write, args=(store, range(finished, 10**6), theirs))
        writer.start()
        theirs.close()
        finished = ours.recv()
        time.sleep(delays.uniform(0, 0.15))
        os.kill(writer.pid, sent)
        writer.join(3)
        writer.kill()
        while ours.poll():
            try:
                finished = ours.recv()
            except EOFError:
                break
        assert_whole(store)
        assert {chain(n).id for n in range(finished + 1)} <= set(store.labelled().tolist())
    write(store, range(finished + 2))
    assert store.values("atomization_energy")[1].tolist() == [-n for n in range(finished + 2)]
    live = compact(store)[1]
    assert len(list(store.path.glob("segments/*"))) == live


def test_a_write_that_finds_no_room_changes_nothing(store):
    write(store, range(3))
    files = sorted(store.path.glob("segments/*"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    manifest = (store.path / "molscatter.json").stat().st_size
    for room in (0, 300, manifest // 2):  # in a chunk, in its metadata, in the manifest
        with pytest.raises(OSError, match=str(store.path)):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            try:
                write(store, [3])
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert sorted(store.path.glob("segments/*")) == files
    write(store, [3])
    assert_whole(store)
    assert len(store.labelled()) == 4
