# shellcheck shell=bash
# unpack_backport PACKAGE is unpack_debian for what Debian 13 has in a newer version as a backport.
unpack_backport() {
    host_packages mmdebstrap debian-archive-keyring patchelf
    # shellcheck disable=SC2016 # mmdebstrap gives the hook its folder
    local hook='sed -i "/ trixie main/{p;s/ trixie / trixie-backports /}" "$1/etc/apt/sources.list"'
    mmdebstrap --variant=extract --include="$1" --setup-hook="$hook" \
        --aptopt='APT::Default-Release "trixie-backports"' \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg trixie "$TARGET/root" || {
        echo "Could not unpack $1 from trixie-backports, which may have dropped it." \
            "--program NAME=PATH runs a build of your own instead."
        return 1
    }
    rm -rf "$TARGET"/root/{dev,var,usr/share/{doc,man,locale}}
}
