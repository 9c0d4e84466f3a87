# shellcheck shell=bash
# about: the Caddy web server
# inputs: quiclab/components/_backports.sh
# shellcheck source=/dev/null
source "$RECIPES/_backports.sh"
unpack_backport caddy
# It needs only the C library, which its loader is told where to find.
libraries=$(echo "$TARGET"/root/usr/lib/*-linux-gnu)
printf '#!/bin/sh\nexec %q --library-path %q %q "$@"\n' \
    "$libraries"/ld-linux* "$libraries" "$TARGET/root/usr/bin/caddy" >"$TARGET/bin/caddy"
chmod 755 "$TARGET/bin/caddy"
"$TARGET/bin/caddy" version
