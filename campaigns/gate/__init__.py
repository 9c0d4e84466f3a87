"""Whether a new build of a server or a client behaves as the old one did."""
