"""TCP, and the TLS and HTTP inside it."""
