"""Analyses of the IR, and rewrites from IR to IR. `pipeline` lists those that a lift runs."""
