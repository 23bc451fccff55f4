"""Files of calls: finding them, telling their formats, reading and following them, and ordering their events."""
