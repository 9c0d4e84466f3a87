# shellcheck shell=bash
# What recipes share. A recipe runs in an empty folder and installs into $TARGET.

enabled_services() {
    find /etc/systemd/system /etc/rc[2-5].d -type l \
        \( -path '*.wants/*' -o -name 'S[0-9][0-9]*' \) 2>/dev/null | sort || true
}

# Installs the host's packages that are missing. Services that come along are neither started nor
# left enabled.
host_packages() (
    missing=()
    for package in "$@"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || exit 0

    policy=/usr/sbin/policy-rc.d
    # The mark tells one that a killed set-up left from the user's own.
    if [[ ! -e $policy ]] || grep -qx '# quiclab' "$policy"; then
        trap 'rm -f "$policy"' EXIT
        printf '#!/bin/sh\n# quiclab\nexit 101\n' >"$policy"
        chmod 755 "$policy"
    fi
    before=$(enabled_services)
    apt-get update || true # one broken source of the user's need not stop us
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends --no-remove \
        -o DPkg::Lock::Timeout=300 "${missing[@]}"
    comm -13 <(echo "$before") <(enabled_services) | xargs --no-run-if-empty --delimiter '\n' rm -v
)

# Unpacks one of the host's packages without installing it or what it depends on.
unpack_host_package() {
    apt-get download "$1" || { apt-get update && apt-get download "$1"; }
    dpkg --extract "$1"_*.deb "$2"
}

# unpack_debian SUITE PACKAGE... unpacks into $TARGET/root. No package script runs, so no service
# appears, and every distribution gets the same programs.
unpack_debian() {
    host_packages mmdebstrap debian-archive-keyring patchelf
    mmdebstrap --variant=extract --include="${*:2}" \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg "$1" "$TARGET/root"
    rm -rf "$TARGET"/root/{dev,var,usr/share/{doc,man,locale}}
}

# Makes unpacked programs load their own libraries, and links them into $TARGET/bin.
adopt() {
    local libraries library loader own program search
    libraries=$(echo "$TARGET"/root/usr/lib/*-linux-gnu)
    loader=$(echo "$libraries"/ld-linux*)
    # A library's own search path would override the program's, and bring in the host's libraries.
    search=$libraries
    for library in "$libraries"/{,*/}lib*.so*; do
        own=$(patchelf --print-rpath "$library" 2>/dev/null) || continue
        if [[ $own == /* ]]; then search+=:$TARGET/root$own; fi
        if [[ -n $own ]]; then patchelf --remove-rpath "$library"; fi
    done
    for program in "$@"; do
        patchelf --set-interpreter "$loader" "$TARGET/root/$program"
        patchelf --force-rpath --set-rpath "$search" "$TARGET/root/$program"
        ln -s "$TARGET/root/$program" "$TARGET/bin/"
    done
}

# The system's Python, because programs that drop root can't read one in root's home.
python_environment() {
    host_packages python3 python3-venv ca-certificates
    /usr/bin/python3 -m venv "$TARGET"
}

pip_install() {
    "$TARGET/bin/pip" install --no-cache-dir --disable-pip-version-check --require-hashes \
        --requirement "$RECIPES/$1" "${@:2}"
}

use_rust() {
    PATH=$(folder rust)/bin:$PATH
    export CARGO_HOME=$PREFIX/cargo
}

npm_install() {
    # NodeSource's nodejs brings its own npm, and conflicts with Debian's.
    [[ -x /usr/bin/node && -x /usr/bin/npm ]] || host_packages nodejs npm
    cp "$ROOT"/hosts/browser/package{,-lock}.json "$TARGET/"
    PATH=/usr/bin:$PATH npm ci --prefix "$TARGET" --cache "$PWD/npm" --ignore-scripts --no-audit "$@"
}
