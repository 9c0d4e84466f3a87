# shellcheck shell=bash
# about: gtlsserver, the example server of ngtcp2
unpack_debian trixie ngtcp2-server
adopt usr/sbin/gtlsserver
