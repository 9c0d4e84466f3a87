"""`quiclab advise`: whether a site should switch HTTP/3 on, for its own audience."""
