import subprocess
import sys

from quiclab import components
from tests.guest.machine import run_in_guest
from tests.guest.virtual import run_on_virtual_clock

# iperf3 spins at its end, which would stop the virtual clock.
WITH_IPERF = "tests/integration/network/test_links.py::test_tcp_gets_the_rate_less_its_headers"


def test_links_work_with_netem_and_exact_timing():
    files = ["explain/test_record.py", "network/test_links.py", "network/test_rich_links.py"]
    paths = [f"tests/integration/{each}" for each in files]
    status, console = run_on_virtual_clock("-v", f"--deselect={WITH_IPERF}", *paths)
    print(console)
    assert status == 0


def test_the_real_clock_works_on_a_stock_kernel(tmp_path):
    """Its audit and priorities, which the virtual clock does without."""
    tests = ["tests/guest/on_stock_kernel.py", WITH_IPERF]
    argv = [sys.executable, "-B", "-m", "pytest", "-v", "--color=no", "--noconftest", *tests]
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
