"""QUIC: decrypting its packets, and reading their frames."""
