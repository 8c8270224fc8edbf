"""The host's side of the sanitizer: its memory, and what it finds."""
