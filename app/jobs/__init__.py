"""Jobs that run once and end: scanning, sending, importing and the demo."""
