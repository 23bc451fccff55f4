"""Which earlier call each stored call follows, and how much of its input that one had sent.

Like `find_earlier` in the rule `cache_miss`, but for all calls at once, and in order of time however they arrived.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wastewatch.pricing.replay.calls import Flags, Places

Stored = Mapping[str, NDArray[Any]]
"""The columns of analysis/replay/sql/calls.sql, with the calls of each `run` together and in order of time."""
Keys = NDArray[np.uint64]

NO_PROMPT, MESSAGES, COUNTS, STORED_HISTORY, GIVEN = range(5)
"""The values of `follows`."""
NONE, BRANCH, COUNTED, EDIT, REWIND, GROWN = range(6)
"""They start alike; only counts are known; an earlier message changed; the last exchange is another; all is kept."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_TOKENS = 128


def key(*columns: NDArray[Any]) -> Keys:
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ column.astype(np.uint64)) * _MIXER
    return mixed


def last_offer(offered: Keys, wanted: Keys) -> Places:
    """For each call, the last one in front of it that offers the key that it wants, or -1."""
    keys = np.column_stack((wanted, offered)).ravel()
    order = np.argsort(keys, kind="stable")
    offer = order[np.maximum.accumulate(np.where(order & 1, np.arange(len(order)), 0))]
    found = np.empty_like(order)
    found[order] = np.where((offer & 1 == 1) & (keys[offer] == keys[order]) & (offer < order), offer // 2, -1)
    return found[::2]


def find_earlier(stored: Stored) -> tuple[Places, NDArray[np.int8]]:
    """The earlier call's place or -1, and the kinship. Most calls follow the one in front, which takes no search."""
    follows, size, read = stored["follows"], stored["size"], stored["read"]

    def front(name: str) -> NDArray[Any]:
        return np.roll(stored[name], 1)

    in_run = (stored["run"] == front("run")) & (follows != NO_PROMPT)
    in_run[:1] = False
    has_messages, same_start = follows == MESSAGES, stored["start_hash"] == front("start_hash")
    grew = (stored["grew_from"] == front("messages")) & (stored["grew_from"] != 0)
    is_again = (stored["messages"] == front("messages")) & (stored["model_key"] == front("model_key"))
    is_grown = in_run & has_messages & same_start & (grew | is_again)
    read_its_own = (read == 0) | ((read >= 0.9 * (front("read") + front("written"))) & (read <= 1.1 * front("size")))
    is_next = (follows == GIVEN) | (same_start & (stored["is_named"] | ((size >= 0.9 * front("size")) & read_its_own)))
    is_counted = in_run & ~has_messages & is_next
    earlier = np.where(is_grown | is_counted, np.arange(len(size)) - 1, -1)
    kinship = (GROWN * is_grown + COUNTED * is_counted).astype(np.int8)

    run = np.cumsum(~in_run)
    for search, wanted in (_by_messages, has_messages), (_by_counts, ~has_messages):
        if (unplaced := in_run & wanted & (kinship == NONE)).any():
            places = np.flatnonzero(np.bincount(run, unplaced)[run])
            found, kin = search(_Some(stored, places))
            takes = unplaced[places] & (found >= 0)
            earlier[places[takes]], kinship[places[takes]] = places[found[takes]], kin[takes]
    return earlier, kinship


class _Some:
    """Whole runs of the stored calls."""

    def __init__(self, stored: Stored, places: Places) -> None:
        self._stored, self._places = stored, places

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._stored[name][self._places]

    def last(self, offered: str, wanted: str = "") -> Places:
        """Each is the names of some columns. A hash of 0 in the first is unknown, and matches nothing."""
        wants = [self[name] for name in (wanted or offered).split()]
        if not wants[0].any():
            return np.full(len(self._places), -1)
        found = last_offer(key(self["run"], *(self[name] for name in offered.split())), key(self["run"], *wants))
        return np.where(wants[0] != 0, found, -1)


def _first(*choices: tuple[Places, Flags | bool, int]) -> tuple[Places, NDArray[Any]]:
    holds = [(found >= 0) & condition for found, condition, _ in choices]
    return np.select(holds, [each[0] for each in choices], -1), np.select(holds, [each[2] for each in choices], NONE)


def _by_messages(calls: _Some) -> tuple[Places, NDArray[Any]]:
    size, model, messages = calls["size"], calls["model_key"], calls["messages"]
    own = calls.last("messages start_hash", "grew_from start_hash")
    again = calls.last("messages start_hash model_key")
    sibling = calls.last("grew_from start_hash model_key")
    grown, alike = calls.last("messages", "grew_from"), calls.last("first_link start_hash")
    # Two of three signs show an edited history: the first message, the last message and the reply.
    edited = np.maximum.reduce(
        [
            calls.last("reply asked", "last_reply last_asked"),
            calls.last("asked first_link", "last_asked first_link"),
            calls.last("reply first_link", "last_reply first_link"),
        ]
    )
    return _first(
        (again, (again >= sibling) & (again > own), GROWN),
        (sibling, sibling > own, REWIND),
        (own, True, GROWN),
        # Agents that take turns over one history each have a cache of their own.
        (alike, (grown >= 0) & (size[alike] <= size), GROWN),
        (grown, True, GROWN),
        (edited, messages[edited] != messages, EDIT),
        (alike, model[alike] == model, BRANCH),
    )


def _by_counts(calls: _Some) -> tuple[Places, NDArray[Any]]:
    size, read, run = calls["size"], calls["read"], calls["run"]
    left = np.where(calls["needs_mark"], read + calls["written"], size)
    was_read = last_offer(key(run, left // _BLOCK_TOKENS), key(run, read // _BLOCK_TOKENS))
    candidates = (np.where(read > 0, was_read, -1), calls.last("run start_hash"), calls.last("run"))
    # A conversation grows, so without a name for it a much smaller call belongs to another.
    return _first(*((found, calls["is_named"] | (size >= 0.9 * size[found]), COUNTED) for found in candidates))
