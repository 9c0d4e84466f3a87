#!/usr/bin/env bash
# Installs quiclab's programs, one component at a time, outside the checkout.
set -euo pipefail

ROOT=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
RECIPES=$ROOT/quiclab/components
PREFIX=${QUICLAB_HOME:-/opt/quiclab}
DEFAULT=(python network emulator ryu nginx)
PATH=$PATH:/usr/sbin:/sbin

usage() {
    cat <<END
usage: sudo ./setup.sh               what the migration demo needs: ${DEFAULT[*]}
       sudo ./setup.sh COMPONENT...  these components
       sudo ./setup.sh all           every program that an experiment can use
       sudo ./setup.sh test [ARG...] install everything and run the checks (ARGs go to pytest)
       ./setup.sh paths              each component's folder under $PREFIX

components:
END
    for name in $(components); do printf '  %-9s %s\n' "$name" "$(header "$name" about)"; done
}

refuse() {
    echo "setup.sh: $1" >&2
    exit 2
}

components() {
    local recipe
    for recipe in "$RECIPES"/*.sh; do
        recipe=${recipe##*/}
        [[ $recipe == _* ]] || echo "${recipe%.sh}"
    done
}

# A recipe starts with lines such as "# needs: rust".
header() {
    local line
    while read -r line && [[ $line == '#'* ]]; do
        if [[ $line == "# $2: "* ]]; then echo "${line#*: }"; fi
    done <"$RECIPES/$1.sh"
}

# The name carries a digest of the recipe and its sources, so checkouts that differ never share
# a build, and an edit brings a new one.
folder() {
    local inputs digest
    read -ra inputs <<<"$(header "$1" inputs)"
    digest=$(cd "$ROOT" && cat "$RECIPES"/{_helpers,"$1"}.sh "${inputs[@]}" | sha256sum)
    echo "$PREFIX/$1-${digest:0:12}"
}

install_component() {
    local name=$1 target needed log status
    target=$(folder "$name")
    [[ -e $target/installed ]] && return
    for needed in $(header "$name" needs); do install_component "$needed"; done

    echo "installing $name: $(header "$name" about)" >&2
    log=$PREFIX/$name.log
    rm -rf "$target" "$PREFIX/build"
    mkdir -p "$target/bin" "$PREFIX/build"
    # A subshell in a condition would run with errexit off, so its status is read afterwards.
    set +e
    (
        set -e
        export TARGET=$target
        cd "$PREFIX/build"
        # shellcheck source=/dev/null
        source "$RECIPES/_helpers.sh"
        # shellcheck source=/dev/null
        source "$RECIPES/$name.sh"
    ) >"$log" 2>&1 </dev/null
    status=$?
    set -e
    if ((status != 0)); then
        tail -n 20 "$log" >&2
        echo "setup.sh: could not install $name; the whole log is $log" >&2
        exit 1
    fi
    rm -rf "$PREFIX/build"
    touch "$target/installed"
}

install_command() {
    local command=${QUICLAB_BIN:-/usr/local/bin}/quiclab
    mkdir -p "${command%/*}"
    printf '#!/bin/bash\nexec /usr/bin/python3 -B %q "$@"\n' "$ROOT/experiments/_launch.py" \
        >"$command.new"
    chmod 755 "$command.new"
    mv "$command.new" "$command"
    # Debian has only python3, and the experiments are documented as `sudo python ...`.
    [[ -e /usr/bin/python || -e ${command%/*}/python ]] || ln -sf /usr/bin/python3 "${command%/*}/python"
}

install_components() {
    local name
    for name in "$@"; do
        components | grep -xF -- "$name" >/dev/null ||
            refuse "no component is called '$name'; choose from: $(components | xargs)"
    done
    ((EUID == 0)) || refuse "installing needs root: run it again with sudo"
    command -v apt-get >/dev/null || refuse "this needs Debian or Ubuntu; elsewhere use the Vagrantfile"
    umask 022
    mkdir -p "$PREFIX"
    {
        flock 9
        for name in "$@"; do install_component "$name"; done
        install_command
    } 9>"$PREFIX/lock"
}

case ${1:-} in
-h | --help) usage ;;
paths) for name in $(components); do printf '%s\t%s\n' "$name" "$(folder "$name")"; done ;;
"") install_components "${DEFAULT[@]}" ;;
all)
    mapfile -t names < <(components | grep -vxE 'checks|guest')
    install_components "${names[@]}"
    ;;
test)
    mapfile -t names < <(components)
    install_components "${names[@]}"
    PATH=$(folder checks)/bin:$(folder rust)/bin:$PATH CARGO_HOME=$PREFIX/cargo \
        exec bash "$ROOT/tests/check.sh" "${@:2}"
    ;;
*) install_components "$@" ;;
esac
