import json

import pytest

from cli.main import dispatch
from hosts.content.certificates import issue
from tests.unit.analysis.test_packets import quic_exchange, tcp_exchange


@pytest.fixture(scope="session")
def exchanges(tmp_path_factory):
    """QUIC's loses one of the server's packets."""
    issued = issue(tmp_path_factory.mktemp("tls") / "issued", {"origin": "10.0.0.1"})
    return {"h3": quic_exchange(issued), "h2": tcp_exchange(issued, issued.key.parent)}


@pytest.fixture
def explained(tmp_path, capsys):
    def explain(data, keys=None, *flags):
        (tmp_path / "file").write_bytes(data)
        if keys:
            (tmp_path / "keys").write_text(keys)
            flags += "--keys", tmp_path / "keys"
        capsys.readouterr()
        assert dispatch(["explain", *map(str, [tmp_path / "file", "--json", *flags])]) == 0
        return json.loads(capsys.readouterr().out)

    return explain
