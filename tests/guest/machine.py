"""Runs a command under Debian's stock kernel in QEMU, with this machine's files and no network."""

import shlex
import shutil
import subprocess

from quiclab import components

STATUS = "guest status "


def run_in_guest(argv, scratch, environment, limit_s=900):
    """Returns the command's exit status and the console's output."""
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

    variables = [f"{name}={value}" for name, value in environment.items()]
    (tree / "job").write_text(
        f"""
        export PATH=/usr/sbin:/usr/bin:/sbin:/bin
        mkdir -p /lib/modules && mount --bind {shlex.quote(str(modules.parent))} /lib/modules
        modprobe tun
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
    console = subprocess.run(
        qemu,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=limit_s,
    )
    output = console.stdout + console.stderr
    status = output.rpartition(STATUS)[2].split()[0] if STATUS in output else None
    return status and int(status), output
