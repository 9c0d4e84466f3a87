"""The wheel, installed away from the checkout, in a folder with a user's own analysis.py."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from quiclab import components
from quiclab.process import NOBODY

SCRIPT = """
import analysis, experiments, quiclab
from quiclab.errors import BadInput
flags = dict(size="20KB", loss=0, delay=20, runs=1, out="out", report=False)
trials = quiclab.run("single_stream", exclude=[{"protocol": "h2"}], **flags)
print(list(trials.protocol), analysis.WHOSE, experiments.WHOSE, trials.attrs["folder"])
print(len(quiclab.sweep("a.toml", out="out", report=False)))
try:
    quiclab.run("single_stream", loss=140)
except BadInput as error:
    print(error)
"""


@pytest.fixture(scope="module")
def home():
    """Its environment has only our wheel, and finds the libraries in that of the tests."""
    with tempfile.TemporaryDirectory() as name:
        folder, earlier = Path(name), set(components.cache().parent.glob("code-*"))
        folder.chmod(0o755)
        build = [sys.executable, "-B", "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
        subprocess.run(build, cwd=components.ROOT, check=True, capture_output=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
        (wheel,) = folder.glob("*.whl")
        pip = [sys.executable, "-m", "pip", "--python", folder / "env" / "bin" / "python"]
        subprocess.run([*pip, "install", "-q", "--no-deps", "--no-index", wheel], check=True)
        (packages,) = folder.glob("env/lib/*/site-packages")
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        for own in ("analysis", "experiments"):
            (folder / f"{own}.py").write_text("WHOSE = 'mine'")
        yield folder
        for copy in set(components.cache().parent.glob("code-*")) - earlier:
            shutil.rmtree(copy)


def said(home, program, *arguments, **more):
    argv = [home / "env" / "bin" / program, *arguments]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    return subprocess.check_output(argv, cwd=home, env=environment, text=True, **more).splitlines()


def test_run_sweep_and_load(home):
    text = '[[sweep]]\nexperiment = "single_stream"\nsize = "20KB"\nloss = 0\ndelay = 20\nruns = 1'
    (home / "a.toml").write_text(text)
    refusal = "--loss 140: a percentage is between 0 and 100"
    assert said(home, "python", "-c", SCRIPT) == ["['h3'] mine mine out", "2", refusal]
    reading = "import quiclab; o = quiclab.load('out'); "
    reading += "print(o.series(o.trials.trial[0], 'received').value.max())"
    assert said(home, "python", "-c", reading, user=NOBODY) == ["20000"]


def test_the_command_runs_the_main_job(home):
    flags = "--client=aioquic --handover=break --size=600KB --move-after=200KB --runs=1"
    lines = said(home, "quiclab", "run", "migration", *flags.split(), "--out=moved")
    assert lines[-2].startswith("1 trial: 1 ok.")
