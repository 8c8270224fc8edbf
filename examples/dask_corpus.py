"""Lifts files on a local Dask cluster, and kills a worker on the way. No result is lost.

python examples/dask_corpus.py libnvjpeg.so.13

For a real cluster, give `Client` its scheduler's address. Workers need warplift, but not the files.
"""

import logging
import os
import signal
import sys
from collections import Counter

import warplift

try:
    from distributed import Client
except ImportError:
    sys.exit("This needs Dask: pip install 'warplift[dask]'")


def main(paths: list[str]) -> int:
    cluster = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    statuses, errors = Counter(), 0
    with Client(n_workers=2, threads_per_worker=1, **cluster) as client:
        address, victim = client.run(os.getpid).popitem()
        for number, lifted in enumerate(warplift.lift_many(paths, client.get_executor())):
            print(lifted.error or f"{lifted.unit}: {len(lifted.code):,} bytes of LLVM IR")
            statuses.update(kernel.status for kernel in lifted.kernels)
            errors += bool(lifted.error)
            if number == 0:
                os.kill(victim, signal.SIGKILL)
                print(f"Killed the worker at {address}. Dask runs its jobs again elsewhere.")
    print(f"Lifted {statuses['lifted']:,} of {statuses.total():,} kernels.")
    return int(errors > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
