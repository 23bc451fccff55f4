"""Spoiling JSON one part at a time. It needs nothing of the full install, so the client's tests can use it."""


def spoiled(value):
    """The JSON again and again, each time with one part replaced by a value of another type."""
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in parts:
        for other in (None, True, -1, 1e30, "text", [], [[1]], {}, {"type": []}, *spoiled(part)):
            changed = value.copy()
            changed[key] = other
            yield changed
