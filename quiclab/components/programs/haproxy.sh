# shellcheck shell=bash
# about: HAProxy, with a QUIC of its own
unpack_debian trixie haproxy
adopt usr/sbin/haproxy
"$TARGET/bin/haproxy" -v
