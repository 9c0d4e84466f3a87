"""The only place that reaches into aioquic's private parts. A test notices when they change."""

from typing import Any

from aioquic.h3.connection import H3Connection, Setting
from aioquic.quic.connection import QuicConnection
from aioquic.tls import Epoch


class MobileConnection(QuicConnection):
    path_challenges = 0  # received

    def _handle_path_challenge_frame(self, *arguments: Any, **keywords: Any) -> None:
        self.path_challenges += 1
        super()._handle_path_challenge_frame(*arguments, **keywords)

    def repeat_acknowledgement(self, now: float) -> None:
        """Puts an ACK into the next packet although nothing new has arrived."""
        space = self._spaces[Epoch.ONE_RTT]
        if len(space.ack_queue):
            space.ack_at = now


class StaticTableHttp(H3Connection):
    """Offers no QPACK table: curl 8.14 hangs if it learns of one before it has sent its request."""

    def _get_local_settings(self) -> dict[int, int]:
        return super()._get_local_settings() | {Setting.QPACK_MAX_TABLE_CAPACITY: 0}
