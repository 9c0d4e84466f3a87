# shellcheck shell=bash
# about: a current curl, whose QUIC is ngtcp2
# inputs: quiclab/components/_backports.sh
# shellcheck source=/dev/null
source "$RECIPES/_backports.sh"
unpack_backport curl
adopt usr/bin/curl
"$TARGET/bin/curl" --version | grep ngtcp2
