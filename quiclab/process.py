"""Starting programs in a lane, always from argv lists."""

import json
import os
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, NoReturn

from quiclab import clocks
from quiclab.engine import linux
from quiclab.engine.lane import KEPT, SCRATCH, TEMPORARY, process_ids
from quiclab.errors import LabError, Unsupported

NOBODY = 65534
WITHOUT_ROOT = (
    f"--reuid={NOBODY}",
    f"--regid={NOBODY}",
    "--clear-groups",
    "--no-new-privs",
)  # setpriv
_MOST_FILES = 16_384
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# How long a program may take to start. Emulated CPUs need more.
PATIENCE_S = float(os.environ.get("QUICLAB_PATIENCE_S", "60"))

Word = str | Path | int


class Priority(IntEnum):
    """Real-time priorities. All are above set-up work, which therefore can't disturb a trial."""

    LONG_TRIAL = 10
    YOUNG_TRIAL = 20  # a wait of a millisecond is a large share of a short trial
    SWITCH = 30
    SERVER_ON_ONE_CORE = 35  # its turns are shorter than a userspace switch's or a Python client's
    PROBE = 40
    LINK = 45


def prioritise(thread: int, priority: Priority) -> None:
    """Where real time is refused, as in some containers, the audit still judges the trial."""
    if not clocks.OF_THIS_KERNEL.has_cpu_time:
        return
    with suppress(ProcessLookupError, PermissionError):
        try:
            os.sched_setscheduler(thread, os.SCHED_RR, os.sched_param(priority))
        except PermissionError:
            os.setpriority(os.PRIO_PROCESS, thread, _nice(priority))


def is_below(thread: int, priority: Priority) -> bool:
    if real_time := os.sched_getparam(thread).sched_priority:
        return real_time < priority
    return os.getpriority(os.PRIO_PROCESS, thread) > _nice(priority)


def _nice(priority: Priority) -> int:
    return -(priority * 20 // Priority.LINK)


def run(argv: Sequence[Word], network: int | None = None, script: str = "") -> str:
    """Runs a short command to its end. A failure is an error, never just a log line."""
    words = list(map(str, argv))
    environment = os.environ | {"PATH": SYSTEM_PATH, "LC_ALL": "C"}
    try:
        with linux.inside(network):
            done = subprocess.run(
                words, input=script, capture_output=True, text=True, check=False, env=environment
            )
    except OSError as error:
        raise LabError(f"{words[0]} can't be run: {error.strerror}") from None
    if done.returncode:
        raise LabError(f"`{shlex.join(words)}` failed: {' '.join(done.stderr.split())}")
    return done.stdout


@dataclass(frozen=True)
class Command:
    argv: Sequence[Word]
    env: Mapping[str, str] = field(default_factory=dict)
    # One of our own Python programs: called in the child with argv[1:] instead of being executed,
    # which saves importing its libraries in every trial.
    entry: Callable[[list[str]], int] | None = None
    root: bool = False
    folder: Path | None = None  # where it runs, if not beside its log
    output: Path | None = None  # its standard output, if not its log
    # What it finds at the root of the file system, by name, beside all that is there anyway.
    overlay: Mapping[str, Path] = field(default_factory=dict)
    declines_with: int | None = None  # the exit status by which it says that it can't do this


def folder_for(name: str) -> Path:
    """Where a program's configuration and logs go. It may write there."""
    folder = KEPT / name
    if not folder.exists():
        folder.mkdir()
        os.chown(folder, NOBODY, NOBODY)
    return folder


class Process:
    """A program in the background. Its lane ends it, if nothing else does."""

    def __init__(
        self,
        name: str,
        command: Command,
        network: int | None = None,
        descriptors: Mapping[int, int] | None = None,  # the child's number -> ours
    ) -> None:
        self.name, self._declines_with = name, command.declines_with
        self.log = folder_for(name) / "output.log"
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # a large page needs over 1024
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, _MOST_FILES), most_files))
        with (
            self.log.open("a") as log,
            Path(os.devnull).open() as nothing,
            (command.output or self.log).open("a") as output,
        ):
            print("$", shlex.join(map(str, command.argv)), file=log, flush=True)
            wiring = {0: nothing.fileno(), 1: output.fileno(), 2: log.fileno()}
            wiring |= descriptors or {}
            is_plain = not command.entry and not command.overlay
            self.pid = (_spawn if is_plain else _fork)(command, self.log.parent, network, wiring)
        self._handle = os.pidfd_open(self.pid)

    def fileno(self) -> int:
        """Readable once the process has ended."""
        return self._handle

    def wait(self, timeout_s: float | None = None) -> int | None:
        """The exit status, or None. The process stays unreaped, so the audit can still read it."""
        if not select.select([self], [], [], timeout_s)[0]:
            return None
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        assert end is not None
        return end.si_status if end.si_code == os.CLD_EXITED else 128 + end.si_status

    def stop(self, number: int = signal.SIGKILL) -> None:
        os.kill(self.pid, number)
        if self.wait(PATIENCE_S) is None:
            self.stop()

    def members(self) -> list[int]:
        """Itself and its workers, which stay in its process group."""
        found = []
        for process in process_ids():
            with suppress(ProcessLookupError):
                found += [process] * (self.pid in (process, os.getpgid(process)))
        return found

    def threads(self) -> list[int]:
        found = []
        for process in self.members():
            with suppress(FileNotFoundError, ProcessLookupError):
                found += [int(entry.name) for entry in os.scandir(f"/proc/{process}/task")]
        return found

    def is_asleep(self) -> bool:
        try:
            stats = [Path(f"/proc/{thread}/stat").read_text() for thread in self.threads()]
        except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
            return False
        return all(text.rpartition(") ")[2].startswith("S") for text in stats)

    def prioritise(self, priority: Priority) -> None:
        for thread in self.threads():
            prioritise(thread, priority)

    def last_lines(self, count: int) -> list[str]:
        lines = self.log.read_text(errors="replace").splitlines()
        return [line for line in lines if line.strip() and not line.startswith("$ ")][-count:]

    def report(self, name: str) -> Any:
        """The JSON file that it has left in its folder."""
        try:
            return json.loads((self.log.parent / name).read_text())
        except (OSError, ValueError):
            raise self.failure(f"left no {name}") from None

    def failure(self, what: str) -> LabError | Unsupported:
        if self._declines_with and self.wait(0) == self._declines_with:
            last = "".join(f": {line.strip()[:200]}" for line in self.last_lines(1))
            return Unsupported(f"the {self.name} declined with status {self._declines_with}{last}")
        said = "".join(f"\n  {line}" for line in self.last_lines(10))
        return LabError(f"{self.name} {what}" + (f"; its last log lines:{said}" if said else ""))

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        pause_s = 0.001
        while not ready():
            if (status := self.wait(pause_s)) is not None:
                raise self.failure(f"ended with status {status} before it was ready")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {PATIENCE_S:g} s")
            pause_s = min(pause_s * 1.5, 0.015)


def _environment(command: Command, home: Path) -> dict[str, str]:
    environment = {"PATH": SYSTEM_PATH, "HOME": str(home), "TMPDIR": str(TEMPORARY)}
    return environment | {"LC_ALL": "C", "OPENSSL_CONF": os.devnull, **command.env}


def _spawn(command: Command, home: Path, network: int | None, wiring: dict[int, int]) -> int:
    """Without a copy of this process, which would cost more than a short trial does."""
    argv = ["setpriv", *(() if command.root else WITHOUT_ROOT), "--", *map(str, command.argv)]
    # Via copies out of the way, since a source's number may be another's target.
    spare = max(*wiring, *wiring.values()) + 1
    actions = [(os.POSIX_SPAWN_DUP2, source, spare + to) for to, source in wiring.items()]
    actions += [(os.POSIX_SPAWN_DUP2, spare + to, to) for to in wiring]
    closing = [(os.POSIX_SPAWN_CLOSE, spare + to) for to in wiring]
    try:
        with linux.inside(network), chdir(command.folder or home):
            return os.posix_spawn(
                "/usr/bin/setpriv",
                argv,
                _environment(command, home),
                file_actions=[*actions, *closing],
                setpgroup=0,  # Ctrl-C at a lane's prompt is not for the servers
                setsigdef=[signal.SIGPIPE],
            )
    except OSError as error:
        raise LabError(f"{command.argv[0]} can't be started: {error}") from None


def _fork(command: Command, home: Path, network: int | None, wiring: dict[int, int]) -> int:
    with warnings.catch_warnings():
        # The only other thread is the probe, which holds nothing that the child needs.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork() or _become(command, home, network, wiring)


def _become(command: Command, home: Path, network: int | None, wiring: dict[int, int]) -> NoReturn:
    status = 127
    try:
        if network is not None:
            linux.setns(network, linux.CLONE_NEWNET)
        spare = max(*wiring, *wiring.values()) + 1
        copies = {to: os.dup2(source, spare + to) for to, source in wiring.items()}
        for to, copy in copies.items():
            os.dup2(copy, to)
        linux.close_all_but(list(wiring))
        os.setpgid(0, 0)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        if command.overlay:
            _enter_overlay(command.overlay)
        os.chdir(command.folder or home)
        if not command.root:
            drop_root()
        argv, environment = list(map(str, command.argv)), _environment(command, home)
        if command.entry is None:
            os.execvpe(argv[0], argv, environment)
        os.environ.clear()
        os.environ.update(environment)
        status = command.entry(argv[1:])
        sys.stdout.flush()
    except OSError as error:
        print(f"{command.argv[0]}: {error}", file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _enter_overlay(entries: Mapping[str, Path]) -> None:
    """In a mount namespace of this process's own, so that the machine's root gets no new names."""
    linux.unshare(linux.CLONE_NEWNS)
    root = Path(tempfile.mkdtemp(dir=SCRATCH))
    root.chmod(0o1777)
    for name, source in ({each.name: each for each in Path("/").iterdir()} | dict(entries)).items():
        if name not in entries and source.is_symlink():
            (root / name).symlink_to(source.readlink())
        else:
            if not (folder := (root / name).parent).exists():
                folder.mkdir()
                os.chown(folder, NOBODY, NOBODY)
            (root / name).mkdir() if source.is_dir() else (root / name).touch()
            linux.mount(source, root / name, flags=linux.MS_BIND | linux.MS_REC)
    os.chroot(root)


def drop_root() -> None:
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
