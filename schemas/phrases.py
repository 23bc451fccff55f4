"""Counts, lists and lengths of time in words."""

_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: list[str], most: int = 3) -> str:
    shown = [name or "(none)" for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def duration(seconds: float) -> str:
    """Roughly, in the largest unit that does not distort it: "40 seconds", "90 minutes", "1 hour", "3 days"."""
    size, unit = next(
        ((size, unit) for size, unit in _UNITS if seconds >= 2 * size or abs(seconds - size) <= size / 20),
        (1, "second"),
    )
    return counted(round(seconds / size), unit)
