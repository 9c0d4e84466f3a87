"""What servers serve, and the certificates that they serve it with."""
