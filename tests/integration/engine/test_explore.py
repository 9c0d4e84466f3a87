import os
import signal
import subprocess

import pytest

from tests.helpers import QUICLAB, quiclab


def test_exec_passes_on_input_output_and_status(tmp_path):
    script = 'read line; echo "$line $1 $PWD"; echo oops >&2; exit 7'
    done = quiclab("exec", "--", "sh", "-c", script, "-", "$(x); `y`", input="hi\n", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (
        7,
        f"hi $(x); `y` {tmp_path}\n",
        "oops\n",
    )


@pytest.mark.parametrize("layout", ["--switches=no", "--switches=yes"])
def test_origin_and_proxy_both_resolve_and_serve(layout):
    report = ["--write-out", "%{http_version} %{size_download} %header{server}\n"]
    fetches = [f"https://{host}/file.txt" for host in ("origin", "proxy")]
    curl = ["curl", "-sS", "--http3-only", *report, "-o", "/dev/null", "-o", "/dev/null", *fetches]
    done = quiclab("exec", "--topology=proxy", layout, "--size=10KB", "--", *curl)
    assert done.stdout.splitlines() == ["3 10000 nginx/1.28.3", "3 10000 envoy"]


def test_a_missing_command_is_named():
    done = quiclab("exec", "--", "no-such-command")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "no-such-command" in done.stderr


def test_an_origin_that_fails_shows_its_words():
    done = quiclab("exec", "--origin", "sh -c 'echo out of order; exit 3'", "--", "true")
    assert done.returncode == 1
    assert "status 3" in done.stderr
    assert "out of order" in done.stderr


def test_exec_keeps_a_capture_with_its_keys(tmp_path):
    fetch = ["curl", "-sSo", "/dev/null", "https://origin/file.txt"]
    done = quiclab("exec", "--size=50KB", "--capture=pcap", "--out", tmp_path, "--", *fetch)
    assert done.returncode == 0
    assert (tmp_path / "client" / "packets.pcap").stat().st_size > 50_000
    assert "TRAFFIC_SECRET" in (tmp_path / "client" / "tls.keys").read_text()


def test_shell_gives_mininets_prompt_with_servers_and_switches():
    commands = [
        "client curl -sSI --http3-only https://origin/file.txt",
        "sh ovs-ofctl -O OpenFlow13 dump-flows s3",
        "pingall",
    ]
    done = quiclab("shell", "--switches=yes", input="\n".join([*commands, "exit\n"]))
    output = done.stdout + done.stderr
    assert done.returncode == 0
    assert "HTTP/3 200" in output
    assert "nw_dst=10.0.1.2" in output
    assert "0% dropped" in output


def test_doctor_names_the_back_end_that_auto_takes():
    done = quiclab("doctor")
    assert done.returncode == 0
    assert done.stdout.count("--link auto takes it") == 1


def test_ctrl_c_ends_the_command_and_the_capture_is_kept(tmp_path):
    argv = [*QUICLAB, "exec", "--capture=pcap", "--out", tmp_path, "--", "ping", "origin"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, process_group=0) as owner:
        assert any("time=" in line for line in iter(owner.stdout.readline, ""))
        os.killpg(owner.pid, signal.SIGINT)
        assert "packet loss" in owner.communicate(timeout=30)[0]
    assert (tmp_path / "client" / "packets.pcap").stat().st_size > 100
