"""Child processes: starting, watching and ending them."""

import os
import pwd
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from signal import SIGKILL, Signals
from typing import Any

from .model import Failure

HOST = "127.0.0.1"
Command = Sequence[str | Path]


def free_ports(count: int) -> list[int]:
    """All different."""
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server((HOST, 0)))
                  for _ in range(count)]
        ports = [probe.getsockname()[1] for probe in probes]
    return ports


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def unprivileged() -> dict[str, Any]:
    """Popen arguments for PostgreSQL and PgBouncer, which refuse root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid,
            "extra_groups": [], "cwd": "/"}


def hand_over(path: Path) -> None:
    """Gives `path` to the user that unprivileged() names."""
    if owner := unprivileged():
        os.chown(path, owner["user"], owner["group"])


def run(command: Command, **options: Any) -> str:
    """Runs a command to its end and returns all that it printed."""
    done = subprocess.run(command, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, **options)
    if done.returncode != 0:
        raise Failure(f"{Path(command[0]).name}: {done.stdout.strip()}")
    return str(done.stdout).strip()


class Child:
    """A running program whose output goes to a file."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self.process = process
        self._log = log

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def failure(self, what: str) -> Failure:
        lines = self.output().strip().splitlines() or ["it printed nothing"]
        errors = [line for line in lines if "error" in line.lower()]
        cause = errors[0] if errors else lines[-1]
        return Failure(f"{self._log.stem} {what}: {cause[:200]}")

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise self.failure(f"ended with status {self.process.returncode}")

    def wait_until(self, ready: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            self.check_alive()
            if time.monotonic() > deadline:
                raise self.failure(f"hung for {seconds:g} s")
            time.sleep(0.02)

    def cpu_seconds(self) -> float:
        """User and system time of all threads so far."""
        self.check_alive()
        # The id that clock_getcpuclockid() gives on Linux. /proc counts only
        # in steps of 10 ms, too coarse for the slow rows.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def resident_bytes(self) -> int:
        self.check_alive()
        statm = Path(f"/proc/{self.process.pid}/statm").read_text()
        return int(statm.split()[1]) * os.sysconf("SC_PAGE_SIZE")


@contextmanager
def spawn(command: Command, log: Path, stop: Signals = SIGKILL,
          **options: Any) -> Iterator[Child]:
    """Runs a command for as long as the block lasts."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL,
                                   stdout=output, stderr=output, **options)
    try:
        yield Child(process, log)
    finally:
        process.send_signal(stop)
        process.wait()
