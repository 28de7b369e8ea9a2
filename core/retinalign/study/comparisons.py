"""Settings against a baseline on the same pairs. Seeds of one setting are pooled, and the eye is the unit."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from retinalign.arrays import Table
from retinalign.inference import SIGNIFICANCE, Paired, holm
from retinalign.registration.settings import Settings
from retinalign.study.pairs import StudyPair

# One quantity under one setting, by the index of the pair.
ByPair = Mapping[int, float]


def seed_groups(settings: Sequence[Settings]) -> list[list[int]]:
    """The indices of settings that differ only in their seeds."""
    groups: dict[Settings, list[int]] = {}
    for index, each in enumerate(settings):
        groups.setdefault(dataclasses.replace(each, seed=0), []).append(index)
    return list(groups.values())


def group_of(settings: Sequence[Settings], index: int) -> int:
    """The place among `seed_groups` of the one that has this setting."""
    return next((place for place, group in enumerate(seed_groups(settings)) if index in group), 0)


def distinct(labels: Sequence[str]) -> list[str]:
    return [label if labels.count(label) == 1 else f"{label} ({index + 1})" for index, label in enumerate(labels)]


def group_labels(settings: Sequence[Settings]) -> list[str]:
    def label(group: list[int]) -> str:
        first = settings[group[0]]
        return first.label if len(group) == 1 else f"{dataclasses.replace(first, seed=0).label}, {len(group)} seeds"

    return distinct([label(group) for group in seed_groups(settings)])


def eye_numbers(pairs: Sequence[StudyPair]) -> list[int]:
    """Pairs are of one eye if they say so. One that does not is of the eye of any pair that shares an image with it."""
    from scipy import sparse

    images = [(pair.reference.key, pair.floating.key) for pair in pairs]
    unnamed = {key for pair, own in zip(pairs, images, strict=True) if not pair.eye for key in own}
    identities = [
        [*filter(None, [pair.eye]), *unnamed.intersection(own)] for pair, own in zip(pairs, images, strict=True)
    ]
    places: dict[object, int] = {}
    edges = [
        (index, len(pairs) + places.setdefault(identity, len(places)))
        for index, own in enumerate(identities)
        for identity in own
    ]
    size, (rows, columns) = len(pairs) + len(places), np.array(edges, int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(edges)), (rows, columns)), (size, size))
    return [int(each) for each in sparse.csgraph.connected_components(graph, directed=False)[1][: len(pairs)]]


def differences_table(
    labels: Sequence[str], baseline: int, eyes: Sequence[int], quantities: Mapping[tuple[str, str], Sequence[ByPair]]
) -> Table:
    """Each setting minus the baseline. A quantity's key is its heading, and the word that heads its other columns.

    The p of every test is corrected for all of them by Holm's method, and the intervals hold all at once.
    """

    def paired(own: ByPair, base: ByPair) -> Paired:
        shared = [pair for pair in own if math.isfinite(own[pair] - base.get(pair, math.nan))]
        return Paired(np.array([own[pair] - base[pair] for pair in shared]), np.array([eyes[pair] for pair in shared]))

    tests = {
        index: [paired(each[index], each[baseline]) for each in quantities.values()]
        for index in range(len(labels))
        if index != baseline
    }
    tests = {index: own for index, own in tests.items() if any(len(each.eyes) for each in own)}
    flat = [each for own in tests.values() for each in own]
    adjusted = dict(zip(flat, holm([each.p for each in flat]), strict=True))
    header = ["Setting", "Against", "Pairs"]
    header += [name for heading, word in quantities for name in (heading, f"{word}, low", f"{word}, high")]
    lines: Table = [
        (*header, "Eyes", *(f"{word}, {name}" for name in ("pairs", "p") for _, word in quantities), "Differs")
    ]
    most_eyes = max((len(set(each.eyes.tolist())) for each in flat), default=0)
    otherwise = "too few eyes" if len(flat) * 2.0 ** (1 - most_eyes) > SIGNIFICANCE else "not shown"
    for index, own in tests.items():
        widest = max(own, key=lambda each: len(each.eyes))
        numbers = (round(value, 2) for each in own for value in (each.mean, *each.interval(SIGNIFICANCE / len(flat))))
        p_values, count = [adjusted[each] for each in own], len(set(widest.eyes.tolist()))
        found = "yes" if min(p_values) <= SIGNIFICANCE else otherwise
        lines.append(
            (
                labels[index],
                labels[baseline],
                len(widest.eyes),
                *numbers,
                count,
                *(len(each.eyes) for each in own),
                *(float(f"{p:.4g}") for p in p_values),
                found,
            )
        )
    return lines
