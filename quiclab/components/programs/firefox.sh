# shellcheck shell=bash
# about: Firefox ESR (on Ubuntu, which has only a snap, name one with --program firefox=PATH)
host_packages firefox-esr libnss3-tools
ln -s /usr/lib/firefox-esr/firefox-esr "$TARGET/bin/firefox"
