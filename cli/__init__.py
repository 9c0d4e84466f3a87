"""The `quiclab` command."""
