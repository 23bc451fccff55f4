"""The contract between the parts: records, their encodings, topic names, and what both ends compute alike."""
