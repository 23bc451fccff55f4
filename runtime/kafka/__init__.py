"""Kafka: its settings, the topics' administration, and reading and writing them."""
