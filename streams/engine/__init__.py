"""The engine, the state that it keeps for an execution, and what it shows to a rule. No clock and no I/O."""
