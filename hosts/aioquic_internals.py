"""The only place that reaches into aioquic's private parts. A test notices when they change."""

from typing import Any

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
