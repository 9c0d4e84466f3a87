import pandas
import pytest

from quiclab import components
from quiclab.trial import Status
from tests.helpers import one_trial, quiclab

CURL = components.folders()["network"] / "bin" / "curl"
NGINX = components.folders()["nginx"] / "bin" / "nginx"
SMALL = 'experiment = "single_stream"\nsize = "50KB"\nloss = 0\ndelay = 5\nruns = 1\n'
CONFIGURATION = """events {}
http {
  {{ lab }}
  server { listen 443 ssl; listen 443 quic; root {{ root }};
    ssl_certificate {{ certificate }}; ssl_certificate_key {{key}}; }
}"""
# As the runner's images do it: a script that reads the environment and calls the program.
ENDPOINT = f"""#!/bin/sh
set -eu
/setup.sh && [ "$TESTCASE" = http3 ] || exit 127
touch "$QLOGDIR/$ROLE.qlog" "$SSLKEYLOGFILE" session.bin
if [ "$ROLE" = client ]; then
    wait-for-it.sh sim:57832 -s -t 10
    url=https://server4:443/$(basename $REQUESTS)
    exec /wait-for-it.sh sim:57832 -- ./client --output-dir /downloads -O $url
fi
echo 'daemon off; master_process off; pid pid; events {{}} http {{ access_log off;
    server {{ listen 443 quic; root /www;
    ssl_certificate /certs/cert.pem; ssl_certificate_key /certs/priv.key; }} }}' >/logs/conf
exec {NGINX} -e stderr -p /logs -c /logs/conf
"""


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)


def sweep(folder, text):
    (folder / "sweep.toml").write_text(text)
    done = quiclab("sweep", folder / "sweep.toml", "--timeout=10", "--out", folder / "out")
    assert (done.returncode, done.stderr) == (0, "")
    trials = pandas.read_csv(folder / "out" / "trials.csv", dtype={"reason": str})
    return trials.fillna({"reason": ""})


def test_a_declared_client_is_verified_and_the_report_names_the_buffer(tmp_path):
    text = (components.ROOT / "examples" / "own_programs.toml").read_text()
    trials = sweep(tmp_path, text.replace("runs = 5", "runs = 1"))
    assert list(trials.status) == ["ok", "ok"]
    assert list(trials.limited_by) == ["flow_control", "link"]
    assert "a flow-control or stream buffer" in (tmp_path / "out" / "report.html").read_text()


def test_interop_endpoints_and_other_binaries_get_the_same_checks(tmp_path):
    script(tmp_path / "run_endpoint.sh", ENDPOINT)
    script(
        tmp_path / "client", f'#!/bin/sh\nexec {CURL} -s --http3-only --cacert /certs/ca.pem "$@"'
    )
    trials = sweep(
        tmp_path,
        f"""
        client.theirs.interop = "run_endpoint.sh"
        client.other = {{ like = "curl", binary = "{CURL}" }}
        client.liar.argv = ["curl", "-sk", "--http3-only", "-r", "0-9", "{{url}}"]
        server.theirs.interop = "run_endpoint.sh"
        [[sweep]]
        client = ["theirs", "other", "liar"]
        server = ["nginx", "theirs"]
        protocol = "h3"
        {SMALL}""",
    )
    refusals = ["the origin answered 206, not 200", "the body has 10 bytes, not 50000"]
    assert list(trials.reason) == ["", "", "", "", *refusals]


def test_an_endpoint_that_declines_is_unsupported_even_by_a_name_that_we_took_later(tmp_path):
    script(tmp_path / "run_endpoint.sh", "#!/bin/sh\nexit 127")
    text = 'server.quinn.interop = "run_endpoint.sh"\n[[sweep]]\nserver = "quinn"\nprotocol = "h3"'
    trials = sweep(tmp_path, f"{text}\n{SMALL}")
    assert (*trials.status, *trials.reason) == (
        "unsupported",
        "the origin declined with status 127",
    )


def test_a_whole_configuration_is_served_and_checked(tmp_path):
    (path := tmp_path / "nginx.conf").write_text(CONFIGURATION, newline="\r\n")
    flags = {"nginx_config": path, "size": "1KB", "loss": 0}
    h3, h2 = (one_trial(tmp_path, "single_stream", protocol=each, **flags) for each in ("h3", "h2"))
    assert (h3.status, h2.reason) == (Status.OK, "the origin served h1, not h2")


def test_a_directive_that_nginx_refuses_stops_the_run_before_it_starts(tmp_path):
    done = quiclab("run", "throughput", "--nginx-directives=quick on", "--out", tmp_path / "out")
    assert (done.returncode, (tmp_path / "out").exists()) == (2, False)
    assert 'unknown directive "quick"' in done.stderr


def test_a_users_topology_adds_its_delays(tmp_path):
    flags = {"topology": components.ROOT / "examples" / "two_routers.py", "delay": 35}
    outcome = one_trial(tmp_path, "single_stream", size="1KB", loss=0, protocol="h2", **flags)
    assert int(outcome.metrics["time_s"] / 0.1) == 3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[client.x]\nargv = ["true", "{uri}"]', "has no {uri}"),
        ('[client.curl]\nargv = ["true"]', "take a new name"),
        ('[server.x]\nargv = ["./missing"]', "not an executable file"),
        ('[server.x]\nargv = "true"', "list of words"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_line(tmp_path, text, words):
    (tmp_path / "a.toml").write_text(f"\n{text}\n[[sweep]]\n{SMALL}")
    done = quiclab("sweep", tmp_path / "a.toml", "--dry-run")
    assert (done.returncode, "a.toml:2" in done.stderr, words in done.stderr) == (2, True, True)
