"""Running the long-lived parts together, as `up` and `sink` do."""
