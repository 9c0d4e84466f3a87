"""The fixed addresses and ports. The controller imports this from an environment of its own."""

ORIGIN = "10.0.0.1"
PROXY = "10.0.0.2"
SECOND_PROXY = "10.0.0.3"
SERVER_NETWORK = ("10.0.0.0", "255.255.255.0")
SERVER_NETWORK_6 = ("fd00::", "ffff:ffff:ffff:ffff::")

ACCESS_SWITCHES = (1, 2)  # datapath ids; the core reaches each through the port of that number
CORE_SWITCH = 3
SERVER_PORT = 3  # of the core
UPLINK_PORT = 1  # of an access switch
CLIENT_PORT = 2  # of an access switch

CONTROLLER = ("127.0.0.1", 6653)


def site_address(number: int) -> str:
    """For a replayed site's origins, which all live on the host that answers the client."""
    return f"10.0.0.{32 + number}"


def client_address(access: int) -> str:
    """The client's address while it is on the first or the second access link."""
    return f"10.0.{access}.2"


def in_family(address: str, family: int) -> str:
    """Each of our IPv4 addresses has a twin in IPv6: 10.0.1.2 has fd00:0:0:1::2."""
    if family == 4:
        return address
    network, host = map(int, address.split(".")[2:])
    return f"fd00:0:0:{network:x}::{host:x}" if network else f"fd00::{host:x}"
