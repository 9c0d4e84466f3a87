from hosts.proxies.envoy import Envoy
from hosts.stacks import Stack


class EnvoyFront(Envoy):
    """Google's QUICHE, in the Envoy that is also our reverse proxy."""

    replays_sites = True
    takes_bodies = True

    def needs_back_end(self, *, beyond_files: bool) -> bool:
        return True

    def quirks(self, stack: Stack) -> tuple[str, ...]:
        return ()
