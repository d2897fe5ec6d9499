"""A bag's numbers as vectors. A column follows its joint's name, whoever published it and in whichever order."""

from collections import defaultdict
from functools import partial

import numpy as np

from foresightil.errors import BrokenEpisodeError
from foresightil.sources.clock import EVENT_SECONDS, MAX_GAP_SECONDS, interval
from foresightil.sources.ros.topics import Bag, Topic
from foresightil.sources.streams import Vector


def bag_vectors(bag: Bag) -> dict[str, Vector]:
    vectors: dict[str, Vector] = {}
    # Topics with the same joints share one order, so that a leader's columns are its follower's.
    orders: dict[frozenset[str], tuple[str, ...]] = {}
    for name, topic in bag.topics.items():
        for suffix in sorted({suffix for suffix, _, _ in topic.series}):
            vectors[name + suffix] = _vector(bag, topic, suffix, orders)
    return vectors


def _vector(bag: Bag, topic: Topic, suffix: str, orders: dict[frozenset[str], tuple[str, ...]]) -> Vector:
    name = topic.channel.topic
    layouts = {(names, width): series for (own, names, width), series in topic.series.items() if own == suffix}
    named = all(len(set(names)) == len(names) == width for names, width in layouts)
    if topic.fault or not (named or len(layouts) == 1):
        fault = topic.fault or f"the values of {name}{suffix} change in number, and no names tell them apart"
        return Vector(width=max(width for _, width in layouts), read=partial(_refuse, fault))

    # A publisher is known by its set of joints, and has its own clock.
    publishers = defaultdict(list)
    for (names, width), series in layouts.items():
        labels = names if named else tuple(map(str, range(width)))
        publishers[frozenset(labels)].append((labels, series))
    samples: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    for joints in sorted(publishers, key=lambda joints: (-len(joints), sorted(joints))):
        parts, order = publishers[joints], publishers[joints][0][0]
        numbers = np.concatenate([series.numbers for _, series in parts])
        rows = np.vstack([np.reshape(s.values, (-1, len(own)))[:, [*map(own.index, order)]] for own, s in parts])
        rows, numbers = rows[numbers.argsort()], np.sort(numbers)
        stamps = np.asarray(topic.stamps)[numbers] if topic.stamps else []
        times = bag.times(name, np.asarray(topic.logged)[numbers], stamps)
        if len(publishers) > 1 and (np.diff(times) < 0).any():  # merging would hide it
            return Vector(width=len(order), read=partial(_refuse, f"time runs backwards in {name}"))
        for joint, column in zip(order, rows.T, strict=True):
            samples[joint].append((times, column))

    order = orders.setdefault(frozenset(samples), tuple(samples)) if named else tuple(samples)
    if len(publishers) == 1:
        values = np.column_stack([samples[joint][0][1] for joint in order])
    else:
        times, values = _merged([samples[joint] for joint in order])
        if not suffix and (held := [joint for joint in order if _falls_silent(samples[joint], times[-1])]):
            bag.notes.append(f"{name} says nothing of {', '.join(held)} for a while, so the last value is held")
    return Vector(
        width=len(order), read=lambda: values, times=times, names=order if named else None, ordered_by_name=named
    )


def _merged(joints: list[list[tuple[np.ndarray, np.ndarray]]]) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's newest value, on the clock of the busiest publisher, from when all have been heard."""
    columns = []
    for parts in joints:
        at, values = (np.concatenate(each) for each in zip(*parts, strict=True))
        order = at.argsort(kind="stable")
        columns.append((at[order], values[order]))
    lead, every = max((at for at, _ in columns), key=len), np.unique(np.concatenate([at for at, _ in columns]))
    # What the others say while the busiest is silent, as a gripper's command does, is kept too.
    waits = np.append(lead, np.inf)[np.searchsorted(lead, every)] - every
    start = max(at[0] for at, _ in columns)
    times = np.union1d(lead, every[waits > EVENT_SECONDS])
    times = times[times >= start]
    return times, np.column_stack([values[np.searchsorted(at, times, side="right") - 1] for at, values in columns])


def _falls_silent(parts: list[tuple[np.ndarray, np.ndarray]], end: float) -> bool:
    at = np.sort(np.concatenate([at for at, _ in parts]))
    return interval(at) <= EVENT_SECONDS and np.diff(at, append=end).max() > MAX_GAP_SECONDS


def _refuse(fault: str) -> np.ndarray:
    raise BrokenEpisodeError(fault)
