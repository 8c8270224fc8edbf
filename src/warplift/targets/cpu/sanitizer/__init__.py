"""The library that a sanitized kernel's probes call. It is compiled once, for all kernels.

`docs/sanitizer.md` explains its records: stamps, cells and clocks.
"""
