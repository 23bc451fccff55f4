"""Coding agents, one to a folder. A folder that defines `FORMAT` for its log files and `AGENT` for its telemetry needs
no registering.
"""
