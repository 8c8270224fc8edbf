"""The Python interface: `load`, and what it gives."""
