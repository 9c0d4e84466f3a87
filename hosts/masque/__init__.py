"""UDP tunnels over HTTP/3 (RFC 9298 and 9297): our proxy, and the client that feeds it."""
