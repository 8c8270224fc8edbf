"""The jobs of `bench/hardware.py`, which need a GPU."""
