"""What runs on a host: servers, proxies and clients, and what they serve."""
