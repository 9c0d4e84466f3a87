import subprocess
import sys

from quiclab import components
from tests.guest.machine import run_in_guest


def test_links_and_migration_work_on_a_stock_kernel(tmp_path):
    files = ["tests/guest/on_stock_kernel.py", "tests/integration/test_links.py"]
    argv = [sys.executable, "-B", "-m", "pytest", "-q", "--color=no", "--noconftest", *files]
    environment = {
        "QUICLAB_HOME": components.folders()["guest"].parent,
        # The guest's clock leaps ahead while it waits for a file from the host.
        "QUICLAB_PATIENCE_S": 3600,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
    }
    status, console = run_in_guest(argv, tmp_path, environment)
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
