"""Holding what was found against what was expected."""

from collections import Counter, defaultdict
from typing import NamedTuple


class Comparison(NamedTuple):
    subject: str
    expected: int
    missing: list
    invented: list
    twice: list
    different: list
    remark: str = ""

    @property
    def problems(self):
        return {name: keys for name in ("missing", "invented", "twice", "different") if (keys := getattr(self, name))}

    def __str__(self):
        found = [f"{len(keys):,} {name} (such as {keys[0]})" for name, keys in self.problems.items()]
        heading = f"{'FAIL' if found else 'ok':4}  {self.expected:7,} {self.subject}"
        return heading + f" ({self.remark})" * bool(self.remark) + "".join(f"\n{'':16}{problem}" for problem in found)


def compare(subject, expected, pairs, copies_among=None):
    """`expected` maps keys to values; `pairs` are the keys and values found.

    `copies_among` is how many pairs there were before `distinct`.
    """
    pairs = list(pairs)
    counts = Counter(key for key, _ in pairs)
    return Comparison(
        subject,
        len(expected),
        missing=[key for key in expected if key not in counts],
        invented=[key for key in counts if key not in expected],
        twice=[key for key, count in counts.items() if count > 1],
        different=[key for key, value in pairs if key in expected and expected[key] != value],
        remark="" if copies_among is None else f"{copies_among - len(pairs):,} equal copies",
    )


def distinct(pairs):
    """A topic may repeat a message after a fault, but the copies must be equal."""
    values = defaultdict(list)
    for key, value in pairs:
        if value not in values[key]:
            values[key].append(value)
    return [(key, value) for key in values for value in values[key]]
