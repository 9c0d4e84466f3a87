import subprocess
import sys

from quiclab import components
from tests.guest.machine import run_in_guest


def test_links_and_migration_work_on_a_stock_kernel(tmp_path):
    files = [
        "tests/guest/on_stock_kernel.py",
        "tests/integration/explain/test_record.py",
        "tests/integration/network/test_links.py",
        "tests/integration/network/test_rich_links.py",
    ]
    argv = [sys.executable, "-B", "-m", "pytest", "-v", "--color=no", "--noconftest", *files]
    status, console = run_in_guest(argv, tmp_path, silence_s=300)
    print(console)
    assert status == 0


def test_vagrant_accepts_the_vagrantfile(tmp_path):
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(tmp_path)}
    environment |= {"VAGRANT_DOTFILE_PATH": str(tmp_path), "VAGRANT_CHECKPOINT_DISABLE": "1"}
    argv = ["vagrant", "validate", "--ignore-provider"]
    done = subprocess.run(
        argv, cwd=components.ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "validated successfully" in done.stdout
