import os
import subprocess
from pathlib import Path

import pytest

from quiclab import components
from quiclab.engine.lane import SCRATCH, in_lane
from quiclab.process import run
from tests.helpers import QUICLAB, quiclab

SETUP = components.ROOT / "setup.sh"


def test_installing_again_changes_nothing_and_offers_the_command(tmp_path):
    stamp = components.folders()["nginx"] / "installed"
    before = stamp.stat().st_mtime_ns
    environment = os.environ | {"QUICLAB_BIN": str(tmp_path / "bin")}
    done = subprocess.run([SETUP], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert stamp.stat().st_mtime_ns == before
    assert run([tmp_path / "bin" / "quiclab", "--version"]).startswith("quiclab ")


def test_no_setup_refuses_instead_of_installing(tmp_path):
    done = quiclab(
        "run", "migration", "--no-setup", env=os.environ | {"QUICLAB_HOME": str(tmp_path)}
    )
    assert done.returncode == 2
    assert "not installed: python" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_service_that_a_package_brings_is_not_started_or_left_enabled():
    def install():
        """With a stand-in for apt-get, on folders that exist only in this lane."""
        for folder in ("/etc/systemd/system", "/usr/sbin"):
            run(["mount", "-t", "tmpfs", "tmpfs", folder])
        wants = Path("/etc/systemd/system/multi-user.target.wants")
        wants.mkdir()
        (wants / "users.service").symlink_to("/nowhere")
        apt = SCRATCH / "apt-get"
        apt.write_text(
            f'#!/bin/sh\n[ "$1" = install ] || exit 0\nln -s /nowhere {wants}/new.service\n'
            '/usr/sbin/policy-rc.d; echo "may start: $?"\n'
        )
        apt.chmod(0o755)
        helpers = components.ROOT / "quiclab" / "components" / "_helpers.sh"
        script = f'PATH={SCRATCH}:$PATH; source "$0"; host_packages no-such-package'
        said = run(["bash", "-ec", script, helpers])
        return said, [path.name for path in wants.iterdir()], Path("/usr/sbin/policy-rc.d").exists()

    said, enabled, policy_is_left = in_lane(install)
    assert "may start: 101" in said
    assert (enabled, policy_is_left) == (["users.service"], False)


@pytest.mark.parametrize("component", ["network", "rust"])
def test_unpacked_programs_load_none_of_the_machines_libraries(component):
    """Or they would work here, and not on a machine that lacks one."""
    folder = components.folders()[component]
    for program in (folder / "bin").iterdir():
        if program.is_symlink():
            listing = subprocess.check_output(
                [program], env={"LD_TRACE_LOADED_OBJECTS": "1"}, text=True
            )
            loaded = [line.split("=> ")[1] for line in listing.splitlines() if "=> " in line]
            assert loaded
            assert [path for path in loaded if not path.startswith(str(folder))] == []


def test_uninstalling_removes_only_what_was_added(tmp_path):
    home, commands = tmp_path / "home", tmp_path / "local" / "bin"
    environment = os.environ | {"QUICLAB_HOME": str(home), "QUICLAB_BIN": str(commands)}
    subprocess.run([SETUP, "emulator"], env=environment, check=True)
    (home / "emulator-notes.txt").touch()
    subprocess.run([commands / "quiclab", "setup", "--uninstall"], env=environment, check=True)
    assert [path.name for path in tmp_path.rglob("*") if not path.is_dir()] == [
        "emulator-notes.txt"
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [("cal", "calibrate"), ("run mas", "masque"), ("run video --pl", "--player")],
)
def test_the_shell_completes_commands_experiments_and_flags(tmp_path, line, expected):
    (command := tmp_path / "quiclab").write_text(f'#!/bin/sh\nexec {" ".join(QUICLAB)} "$@"\n')
    command.chmod(0o755)
    script = (
        f"source <({command} completion); COMP_WORDS=(quiclab {line}); "
        f'COMP_CWORD={len(line.split())}; _quiclab {command}; echo "${{COMPREPLY[0]}}"'
    )
    assert run(["bash", "-c", script]).strip() == expected
