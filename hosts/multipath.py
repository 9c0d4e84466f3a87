"""Multipath TCP for programs that know nothing of it."""

from quiclab.programs import Program

# Loaded before the C library, it turns each TCP socket that a program asks for into one of MPTCP.
MPTCPIZE = Program("mptcpize", "mptcpize", "libmptcpwrap.so", version_flags=None, replaceable=False)
