"""Runs a command of warplift's in a new process, and counts the slow work that it starts."""

import json
import subprocess
import sys
from collections import Counter


def started(*words):
    """Gives the runs of nvdisasm, of warplift's passes and its translation, and of LLVM."""
    done = subprocess.run([sys.executable, __file__, *map(str, words)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return Counter(json.loads(done.stderr.splitlines()[-1]))


def _count_and_run():
    from warplift.cli import main
    from warplift.passes import pipeline
    from warplift.targets import isolation
    from warplift.targets.cpu import compile

    counts = Counter()

    def watch(owner, name, kind):
        original = getattr(owner, name)

        def counted(*args, **options):
            counts[kind] += 1
            return original(*args, **options)

        setattr(owner, name, counted)

    def audit(event, details):
        if event == "subprocess.Popen" and "nvdisasm" in str(details[0]):
            counts["nvdisasm"] += 1

    sys.addaudithook(audit)
    watch(pipeline, "run_passes", "passes")
    watch(compile, "translate", "translation")
    watch(isolation, "_take", "llvm")
    status = main()
    print(json.dumps(counts), file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(_count_and_run())
