"""The questions that are asked of ClickHouse, each beside its SQL."""
