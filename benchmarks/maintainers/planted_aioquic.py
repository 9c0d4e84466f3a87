"""Our aioquic server with a regression, which its first argument names. Any other name has none."""

import math
import sys
from pathlib import Path
from typing import Any

from aioquic.quic import connection, recovery
from aioquic.quic.congestion import cubic


def plant(name: str) -> None:
    constants: Any = cubic
    loss: Any = recovery.QuicPacketRecovery
    quic: Any = connection.QuicConnection
    if name == "beta":
        constants.K_CUBIC_LOSS_REDUCTION_FACTOR = 0.6
    elif name == "restart":
        constants.K_CUBIC_MAX_IDLE_TIME = math.inf
    elif name == "probe":
        usual_s = loss.get_probe_timeout
        loss.get_probe_timeout = lambda self: 2 * usual_s(self)
    elif name == "credit":
        write = quic._write_stream_limits

        def in_small_steps(self: Any, builder: Any, space: Any, stream: Any) -> None:
            stream.max_stream_data_local_window = 100_000
            write(self, builder=builder, space=space, stream=stream)

        quic._write_stream_limits = in_small_steps


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from hosts.servers import aioquic_server

    plant(sys.argv[1])
    sys.exit(aioquic_server.main(sys.argv[2:]))
