# shellcheck shell=bash
# about: Chromium
host_packages fontconfig fonts-dejavu-core
unpack_debian trixie chromium
# Not usr/bin/chromium, a script that adds the machine's own flags.
adopt usr/lib/chromium/{chromium,chrome_crashpad_handler}
"$TARGET/bin/chromium" --version
