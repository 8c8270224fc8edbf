"""`warplift diff`: which kernels differ between two builds of a library, and how."""
