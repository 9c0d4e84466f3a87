# shellcheck shell=bash
# about: Chromium (on Ubuntu, which has only a snap, name one with --program chromium=PATH)
host_packages chromium
# Not /usr/bin/chromium, a script that adds the machine's own flags.
ln -s /usr/lib/chromium/chromium "$TARGET/bin/chromium"
