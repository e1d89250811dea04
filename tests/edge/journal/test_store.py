import json
import os
import sqlite3

import pytest

from edge.journal.keeper import Keeper
from edge.journal.store import Entry, Journal, Tier
from edge.mqtt.messages import Event


def entry(tier=Tier.ROUTINE, topic="a/diagnosis"):
    return Entry(
        topic, Event(time="t", asset="a", event="model", detail=os.urandom(400).hex()), tier
    )


def numbers(journal):
    return [(m.topic, json.loads(m.payload)["seq"]) for m in journal.history()]


def test_each_topic_counts_on_by_one_across_restarts_in_one_epoch(tmp_path):
    first = Journal(tmp_path / "j", 10**6)
    first.commit([entry(), entry(topic="b/alarm"), entry()], {"key": "value"}, ())
    first.close()
    second = Journal(tmp_path / "j", 10**6)
    second.commit([entry()], {}, [1])
    assert numbers(second) == [
        ("a/diagnosis", 1),
        ("b/alarm", 1),
        ("a/diagnosis", 2),
        ("a/diagnosis", 3),
    ]
    assert (second.epoch, second.backlog, second.saved()["key"]) == (first.epoch, 3, "value")


def test_a_full_journal_drops_the_oldest_routine_first_and_counts_it(tmp_path):
    journal = Journal(tmp_path / "j", 200_000)
    journal.commit([entry(Tier.ALARM, "a/alarm") for _ in range(20)], {}, ())
    for _ in range(100):
        journal.commit([entry() for _ in range(10)], {}, ())
        assert (
            sum(path.stat().st_size for path in tmp_path.glob("j*") if path.name != "j-shm")
            < 220_000
        )
    kept = [seq for topic, seq in numbers(journal) if topic == "a/diagnosis"]
    assert kept == list(range(journal.dropped + 1, 1001))
    assert journal.dropped > 500
    assert journal.backlog == 20 + len(kept)


def test_sent_messages_make_room_before_unsent_ones_and_are_no_drops(tmp_path):
    journal = Journal(tmp_path / "j", 200_000)
    journal.commit([entry(topic="old/diagnosis")], {}, ())
    for first in range(2, 1000, 10):
        journal.commit([entry() for _ in range(10)], {}, range(max(first - 10, 2), first))
    assert journal.dropped == 0
    assert numbers(journal)[0] == ("old/diagnosis", 1)


def test_a_number_is_not_used_again_after_its_topic_was_emptied(tmp_path):
    journal = Journal(tmp_path / "j", 100_000)
    journal.commit([entry(), entry()], {}, ())
    journal.commit([entry(Tier.ALARM, "a/alarm") for _ in range(300)], {}, ())
    journal.close()
    journal = Journal(tmp_path / "j", 10**6)
    journal.commit([entry()], {}, ())
    assert [seq for topic, seq in numbers(journal) if topic == "a/diagnosis"] == [3]


@pytest.mark.parametrize("offset", [0, 3000])
def test_a_corrupt_journal_is_set_aside_and_a_new_epoch_begins(tmp_path, offset):
    old = Journal(tmp_path / "j", 10**6)
    old.commit([entry() for _ in range(50)], {}, ())
    old.close()
    with (tmp_path / "j").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4000)
    damaged = (tmp_path / "j").read_bytes()
    keeper = Keeper(tmp_path / "j", 10**6)
    assert (tmp_path / keeper.set_aside[0]).read_bytes() == damaged
    assert keeper.problem is None
    assert keeper.file.epoch != old.epoch


def test_what_is_written_during_trouble_has_its_own_epoch_and_reaches_the_file_later(tmp_path):
    keeper = Keeper(tmp_path / "j", 10**6)
    keeper.commit([entry()], {}, 0)
    other = sqlite3.connect(tmp_path / "j", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    keeper.commit([entry(), entry()], {"key": "value"}, 1)
    assert "locked" in keeper.problem
    meanwhile = [message.payload for message in keeper.spare.history()]
    other.close()
    keeper.commit([entry()], {}, 100)
    stored = list(keeper.file.history())
    assert [(m.epoch == keeper.file.epoch, m.seq) for m in stored] == [
        (True, 1),
        (False, 1),
        (False, 2),
        (True, 2),
    ]
    assert [message.payload for message in stored[1:3]] == meanwhile
    assert (keeper.problem, keeper.file.saved()["key"]) == (None, "value")


def test_a_journal_of_a_later_release_is_left_untouched(tmp_path):
    with sqlite3.connect(tmp_path / "j") as later:
        later.execute("PRAGMA user_version = 99")
    before = (tmp_path / "j").read_bytes()
    assert "upgrade valvewatch" in Keeper(tmp_path / "j", 10**6).problem
    assert (tmp_path / "j").read_bytes() == before
