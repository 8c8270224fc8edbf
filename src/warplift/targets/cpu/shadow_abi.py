"""The memory that the sanitizer's library, a kernel's probes and the Python launcher share."""

import numpy as np

# Bytes that one site touched, with the stamp of the first of them.
RUN = np.dtype([("start", "u8"), ("end", "u8"), ("stamp", "u8"), ("traits", "u8")])
