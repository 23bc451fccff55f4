"""What stored threads would have cost under a change. It is pure, and docs/internals/replay.md explains it."""
