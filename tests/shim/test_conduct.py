"""How `exec` reports failures, and how it treats its command and the machine."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.shim.running import EXEC, SECONDS, link_program, outcomes, program, run, source
from tests.support.toolchain import CUDA, nvcc

FAULTS = {
    "overrun": "store(int*, int): out-of-bounds store at byte 40 of allocation 1 (cudaMalloc)",
    "use_after_free": "use after free: store at byte 0 of allocation",
    "graph_after_free": "use after free: a stream copies or fills allocation",
    "unnoticed_refusal": "a kernel did not run, and the program never asked",
    "host_pointer": "which is in no allocation",
    "misaligned": "misaligned store at byte 2 of allocation",
    "assertion": "assertion `value > 0` failed",
    "fault_beside_a_waiting_kernel": "through a null pointer",
    "not_cooperative": "rotate(int*): ",
}


@pytest.fixture
def conduct():
    return program("conduct", "-arch=sm_86", "-lineinfo")


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_named_and_fails_the_command(conduct, case):
    done = run(conduct, case)
    assert outcomes(done) == {case: "ok"}
    assert FAULTS[case] in done.stderr and done.returncode == 1


def test_a_fault_that_nobody_waited_for_names_its_thread_instruction_and_line(conduct):
    done = run(conduct, "unawaited_fault")
    line = source("conduct").partition("#line 1\n")[2].partition("// the store")[0].count("\n") + 1
    assert "`STG" in done.stderr and f".cu:{line}) in block (0, 0, 0), thread (0, 0" in done.stderr
    assert done.returncode == 1


def test_a_failed_assertion_goes_to_the_programs_own_standard_error(conduct):
    done = run("sh", "-c", '"$0" assertion 2>&1', conduct)
    assert "block: [0,0,0], thread: [0,0,0] Assertion `value > 0` failed.\n" in done.stdout


def test_what_is_missing_is_named_once_and_reported(conduct, tmp_path):
    done = run("--report", tmp_path / "report.json", conduct, "unsupported")
    assert done.returncode == 0, done.stdout
    function, kernel = done.stderr.splitlines()
    assert function == "warplift: cudaDestroyExternalMemory is not supported"
    assert kernel.startswith("warplift: cannot run call_out(") and "CALL" in kernel
    report = json.loads((tmp_path / "report.json").read_text())
    refused, ran = report["kernels"]
    assert report["unsupported"] == ["cudaDestroyExternalMemory"] and report["faults"] == 0
    assert (refused["launches"], len(refused["refusals"])) == (0, 1)
    assert (ran["demangled"], ran["launches"], ran["faults"]) == ("store(int*, int)", 3, [])
    assert ran["seconds"] > 0


def test_a_static_runtime_is_told_the_cure():
    text = "int main() { return cudaFree(0) != cudaSuccess; }"
    static = nvcc(text, "-L", CUDA / "lib", suffix=".exe")
    done = run(static)
    assert done.returncode == 1
    assert f"{static} called cuGetExportTable" in done.stderr and "-cudart shared" in done.stderr


def test_a_grid_synchronises(conduct):
    assert outcomes(run(conduct, "cooperative")) == {"cooperative": "ok"}


def test_kernels_print_in_order_at_synchronisation(conduct):
    lines = run(conduct, "printing").stdout.splitlines()
    assert lines == ["before", "launched", "kernel 1", "kernel 2", "after", "printing: ok"]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ([], ["sm_86", "cudaSuccess", "kernel", "0"]),
        (["--arch", "sm_120"], ["sm_120", "cudaSuccess", "kernel", "0"]),
        (["--arch", "sm_80"], ["sm_80", "cudaErrorNoKernelImageForDevice"]),
    ],
)
def test_the_gpu_is_the_one_asked_for_or_else_the_programs(conduct, options, wanted):
    assert run(*options, conduct, "capability").stdout.split()[:-2] == wanted


def test_ptx_runs_if_it_is_asked_for(conduct):
    assert "`st.global" in run("--level", "ptx", conduct, "overrun").stderr


def test_a_forked_child_may_use_cuda_unless_its_parent_has(conduct):
    done = run(conduct, "forks")
    assert done.stdout.splitlines() == ["kernel 1", "kernel 2", "forks: ok"]
    assert "forked" in done.stderr


PLUGIN = """
#include <cstdio>
__device__ int launches;
__global__ void count() { printf("%d\\n", ++launches); }
extern "C" void run() { count<<<1, 1>>>(), count<<<1, 1>>>(), cudaDeviceSynchronize(); }
"""


def test_a_library_that_is_loaded_again_starts_afresh(conduct):
    plugin = link_program(PLUGIN, "-arch=sm_86", "-shared", "-Xcompiler", "-fPIC")
    done = run(conduct, "plugins", env={**os.environ, "PLUGIN": str(plugin)})
    assert done.stdout.split() == ["1", "2", "1", "2", "plugins:", "ok"]


def test_the_host_cannot_read_device_memory(conduct):
    assert run(conduct, "host_reads_device_memory").returncode == -signal.SIGSEGV


def test_a_crash_of_an_unchecked_kernel_is_an_error_in_the_program(conduct):
    done = run("--unchecked", conduct, "wild_store")
    assert outcomes(done) == {"wild_store": "ok"}
    assert "without --unchecked" in done.stderr and done.returncode == 1


# The command


def test_streams_arguments_and_status_are_the_commands():
    done = run("sh", "-c", 'cat; echo "$@" >&2; exit 7', "", "--arch", "-1", "--", input="text")
    assert (done.stdout, done.stderr, done.returncode) == ("text", "--arch -1 --\n", 7)


def test_a_command_starts_with_the_usual_signals():
    words = "grep", "^Sig[BI]", "/proc/self/status"
    assert run("--", *words).stdout == subprocess.check_output(words, text=True)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["no-such-command"], 127, "cannot run no-such-command"),
        ([], 2, "needs a command"),
        (["--arch", "sm_61", "true"], 2, "sm_90"),
    ],
)
def test_a_wrong_call(words, status, message):
    done = run(*words)
    assert done.returncode == status and message in done.stderr


@pytest.mark.parametrize("cached", [True, False])
def test_it_needs_no_compiler_and_leaves_files_only_in_the_cache(conduct, tmp_path, cached):
    (home := tmp_path / "home").mkdir()
    places = {"PATH": "", "HOME": str(home), "TMPDIR": str(home)}
    places["WARPLIFT_CACHE_DIR"] = str(tmp_path / "a cache: odd")
    environment = {**os.environ, **places, "WARPLIFT_NO_CACHE": str(int(not cached))}
    done = run(conduct, "printing", env=environment, cwd=home)
    assert (done.returncode, done.stderr, list(home.iterdir())) == (0, "", [])


# Ending


def descendants(process):
    children = Path(f"/proc/{process}/task").glob("*/children")
    found = [int(word) for each in children for word in each.read_text().split()]
    return found + [further for child in found for further in descendants(child)]


class Waiting:
    """`exec`, with a program whose kernel never ends."""

    def __init__(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.command = subprocess.Popen([*EXEC, *words], text=True, start_new_session=True, **pipes)
        self.program = int(self.command.stdout.readline())
        self.others = descendants(self.command.pid)
        self.helper = next(x for x in self.others if os.getsid(x) == x)
        self._watched = [os.pidfd_open(each) for each in self.others]

    def end(self):
        """Its status and output, once every process that it had is gone."""
        out, errors = self.command.communicate(timeout=SECONDS)
        for each in self._watched:
            assert select.select([each], [], [], SECONDS)[0]
            os.close(each)
        return self.command.returncode, out + errors


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("group", signal.SIGINT),
        ("exec", signal.SIGTERM),
        ("exec", signal.SIGKILL),
        ("program", signal.SIGKILL),
    ],
)
def test_a_signal_ends_everything(conduct, victim, number):
    waiting = Waiting(conduct, "waits")
    targets = {"group": -waiting.command.pid, "exec": waiting.command.pid}
    os.kill(targets.get(victim, waiting.program), number)
    assert waiting.end() == (-number, "")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_an_interrupt_arrives_once(conduct, send):
    waiting = Waiting(conduct, "counts_interrupts")
    send(waiting.command.pid, signal.SIGINT)
    assert waiting.end() == (1, "")


def test_killing_exec_ends_a_program_that_a_shell_started(conduct):
    waiting = Waiting("sh", "-c", '"$0" waits; true', conduct)
    waiting.command.kill()
    assert waiting.end()[0] == -signal.SIGKILL


def test_a_program_outlives_its_helper(conduct):
    waiting = Waiting(conduct, "waits")
    os.kill(waiting.helper, signal.SIGKILL)
    status, said = waiting.end()
    assert status == 1 and "unknown error" in said and "died (Killed)" in said


def test_an_interrupt_frees_a_program_that_handles_it(conduct):
    waiting = Waiting(conduct, "waits_and_handles_interrupts")
    while waiting.command.poll() is None:  # the first may come before it waits
        os.killpg(waiting.command.pid, signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            waiting.command.wait(0.3)
    assert "cudaErrorLaunchTimeout" in waiting.end()[1]


@pytest.mark.parametrize(
    ("case", "status"), [("leaves_a_kernel_running", 0), ("crashes", -signal.SIGABRT)]
)
def test_a_kernel_ends_with_its_program(conduct, case, status):
    assert run(conduct, case).returncode == status  # which has waited for the pipes to close


def test_only_local_sockets_listen_and_no_other_user_is_served(conduct):
    waiting = Waiting(conduct, "waits")
    try:
        files = [
            x
            for p in (waiting.command.pid, waiting.helper)
            for x in Path(f"/proc/{p}/fd").iterdir()
        ]
        inodes = {str(x.stat().st_ino) for x in files if x.is_socket() and int(x.name) > 2}
        local = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
        assert inodes <= {fields[6] for fields in local}
        names = {fields[7][1:] for fields in local if fields[6] in inodes and fields[7:]}
        assert len(names) == 2
        arenas = [x for x in files if os.readlink(x).startswith("/memfd:warplift ")]
        assert [x.stat().st_mode & 0o777 for x in arenas] == [0o600]
        for name in names if os.geteuid() == 0 else ():  # only root can be another user
            assert (
                subprocess.run([sys.executable, "-c", AS_NOBODY, name], timeout=SECONDS).returncode
                == 0
            )
    finally:
        waiting.command.terminate()
        waiting.end()


AS_NOBODY = """
import os, socket, sys
os.setuid(65534)
connection = socket.socket(socket.AF_UNIX)
connection.connect("\\0" + sys.argv[1])
sys.exit(connection.recv(1) != b"")
"""
