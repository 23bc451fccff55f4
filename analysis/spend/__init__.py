"""Spend for analysts: imports, signals and the report."""
