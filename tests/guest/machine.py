"""Runs a command under Debian's stock kernel in QEMU, with this machine's files and no network."""

import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from quiclab import components
from quiclab.engine.awake import Awake

STATUS = "guest status "
_MOUNT_SHARED = "mkdir -p /vagrant && mount -t 9p -o trans=virtio,msize=512000 shared /vagrant"


ENVIRONMENT = {
    "QUICLAB_HOME": components.folders()["guest"].parent,
    # The guest's clock leaps ahead while it waits for a file from the host.
    "QUICLAB_PATIENCE_S": 3600,
    "QUICLAB_KEEP_AWAKE": "no",  # idle time is skipped, and a loop would have to be emulated
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
}


def run_in_guest(argv, scratch, limit_s=1800, *, silence_s=None, shared=None, is_shown=False):
    """Returns the command's exit status and the console's output.

    The guest can write in the folder `shared`, which it has as /vagrant. It is ended, with a
    status of None, once it has printed no line for `silence_s`.
    """
    guest = components.folders()["guest"]
    (modules,) = (guest / "lib" / "modules").iterdir()
    tree = scratch / "initramfs"
    (tree / "modules").mkdir(parents=True)
    shutil.copy(guest / "bin" / "busybox", tree)
    shutil.copy(components.ROOT / "tests" / "guest" / "init", tree)
    (tree / "init").chmod(0o755)
    listing = ["modprobe", "--dirname", guest, "--set-version", modules.name, "--show-depends"]
    needed = subprocess.check_output(
        [*listing, "-a", "virtio_pci", "9pnet_virtio", "9p", "overlay"], text=True
    )
    files = dict.fromkeys(
        line.split()[1] for line in needed.splitlines() if line.startswith("insmod")
    )
    for order, file in enumerate(files):
        shutil.copy(file, tree / "modules" / f"{order:02}.ko")

    variables = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
    (tree / "job").write_text(
        f"""
        export PATH=/usr/sbin:/usr/bin:/sbin:/bin
        mkdir -p /lib/modules && mount --bind {shlex.quote(str(modules.parent))} /lib/modules
        modprobe tun
        {_MOUNT_SHARED if shared else ""}
        cd {shlex.quote(str(components.ROOT))}
        {shlex.join(["env", *variables, *map(str, argv)])}
        echo "{STATUS}$?"
        {shlex.quote(str(guest / "bin" / "busybox"))} poweroff -f
        """
    )
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    archive = subprocess.check_output(
        ["cpio", "--quiet", "-o", "-H", "newc"], input=names.encode(), cwd=tree
    )
    (scratch / "initrd").write_bytes(archive)

    # With -icount the guest's clock counts instructions, so slow emulation doesn't distort it.
    qemu = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"]
    qemu += ["-smp", "1", "-icount", "shift=0,sleep=off", "-m", "3G", "-nic", "none"]
    qemu += ["-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", guest / "vmlinuz"]
    qemu += [
        "-initrd",
        scratch / "initrd",
        "-append",
        "console=ttyS0 quiet panic=-1 mitigations=off",
    ]
    qemu += [
        "-virtfs",
        "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
    ]
    if shared:
        qemu += ["-virtfs", f"local,path={shared},mount_tag=shared,security_model=none"]
    output, pipes = (
        "",
        {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT},
    )
    argv = ["timeout", str(limit_s), *qemu]
    with (
        Awake(),  # each file that the guest reads wakes another of QEMU's threads
        (scratch / "console.log").open("w", buffering=1) as log,
        subprocess.Popen(argv, text=True, errors="replace", **pipes) as console,
    ):
        while True:
            watchdog = threading.Timer(silence_s or limit_s, console.terminate)
            watchdog.daemon = True
            watchdog.start()
            line = console.stdout.readline()
            watchdog.cancel()
            if not line:
                break
            output += line
            log.write(line)
            if is_shown:
                print(line, end="", flush=True)
    status = output.rpartition(STATUS)[2].split()[0] if STATUS in output else None
    return status and int(status), output


if __name__ == "__main__":
    sys.exit(run_in_guest(sys.argv[2:], Path(sys.argv[1]), 4 * 3600, is_shown=True)[0] != 0)
