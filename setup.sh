#!/usr/bin/env bash
# Installs quiclab's programs, one component at a time, outside the checkout.
set -euo pipefail

ROOT=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
RECIPES=$ROOT/quiclab/components
PREFIX=${QUICLAB_HOME:-/opt/quiclab}
DEFAULT=(python network emulator ryu nginx)
EXERCISES=("${DEFAULT[@]}" curl envoy haproxy)
GATE=(python network emulator kernel strace nginx curl load ngtcp2 quiche)
COMMAND=${QUICLAB_BIN:-/usr/local/bin}/quiclab
COMPLETION=${COMMAND%/*/*}/share/bash-completion/completions/quiclab
PATH=$PATH:/usr/sbin:/sbin
unset PYTHONPATH # or pip would take what lies there for installed

usage() {
    cat <<END
usage: sudo ./setup.sh               what the migration demo needs: ${DEFAULT[*]}
       sudo ./setup.sh COMPONENT...  these components
       sudo ./setup.sh exercises     what the demo and docs/exercises.md need
       sudo ./setup.sh gate          what \`quiclab gate\` and \`hunt\` need for your own server
       sudo ./setup.sh all           every program that an experiment can use
       sudo ./setup.sh test [ARG...] install everything and run the checks (ARGs go to pytest)
       sudo ./setup.sh --uninstall   remove all that set-up has added; results and sites stay
       ./setup.sh paths              each component's folder under $PREFIX

components:
END
    for name in $(components); do printf '  %-13s %s\n' "$name" "$(header "$name" about)"; done
}

refuse() {
    echo "setup.sh: $1" >&2
    exit 2
}

components() {
    local recipe
    for recipe in "$RECIPES"/*/*.sh; do
        recipe=${recipe##*/}
        echo "${recipe%.sh}"
    done
}

# A recipe starts with lines such as "# needs: rust".
header() {
    local line recipe=("$RECIPES"/*/"$1".sh)
    while read -r line && [[ $line == '#'* ]]; do
        if [[ $line == "# $2: "* ]]; then echo "${line#*: }"; fi
    done <"${recipe[0]}"
}

# The name carries a digest of the recipe and its sources, so checkouts that differ never share
# a build, and an edit brings a new one.
folder() {
    local inputs digest
    read -ra inputs <<<"$(header "$1" inputs)"
    digest=$(cd "$ROOT" && cat "$RECIPES"/{_helpers,*/"$1"}.sh "${inputs[@]}" | sha256sum)
    echo "$PREFIX/$1-${digest:0:12}"
}

installed_packages() {
    dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u
}

install_component() {
    local name=$1 target needed log status before
    target=$(folder "$name")
    [[ -e $target/installed ]] && return
    for needed in $(header "$name" needs); do install_component "$needed"; done

    echo "installing $name: $(header "$name" about)" >&2
    log=$PREFIX/$name.log
    before=$(installed_packages)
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
        source "$RECIPES"/*/"$name".sh
    ) >"$log" 2>&1 </dev/null
    status=$?
    set -e
    comm -13 <(echo "$before") <(installed_packages) >>"$PREFIX/packages"
    if ((status != 0)); then
        tail -n 20 "$log" >&2
        echo "setup.sh: could not install $name; the whole log is $log" >&2
        exit 1
    fi
    rm -rf "$PREFIX/build"
    touch "$target/installed"
}

install_command() {
    install -D --mode 644 "$ROOT/cli/completion.bash" "$COMPLETION"
    mkdir -p "${COMMAND%/*}"
    # Debian has only python3, and the experiments are documented as `sudo python ...`.
    if [[ ! -e /usr/bin/python && ! -e ${COMMAND%/*}/python ]]; then
        ln -sf /usr/bin/python3 "${COMMAND%/*}/python"
        touch "$PREFIX/linked-python"
    fi
    [[ -n ${QUICLAB_KEEP_COMMAND:-} && -e $COMMAND ]] && return
    printf '#!/bin/bash\nexec /usr/bin/python3 -B %q "$@"\n' "$ROOT/experiments/_launch.py" \
        >"$COMMAND.new"
    chmod 755 "$COMMAND.new"
    mv "$COMMAND.new" "$COMMAND"
}

install_components() {
    local name
    for name in "$@"; do
        components | grep -xF -- "$name" >/dev/null ||
            refuse "no component is called '$name'; choose from: $(components | xargs)"
    done
    ((EUID == 0)) || refuse "installing needs root: run it again with sudo"
    command -v apt-get >/dev/null || refuse "this needs Debian or Ubuntu; elsewhere use the Vagrantfile"
    [[ -e $PREFIX/lock || -z $(ls -A "$PREFIX" 2>/dev/null) ]] ||
        refuse "$PREFIX holds other things; set QUICLAB_HOME to a folder of its own"
    umask 022
    mkdir -p "$PREFIX"
    {
        flock 9
        for name in "$@"; do install_component "$name"; done
        install_command
    } 9>"$PREFIX/lock"
}

# Removes the system's packages that came with a component, unless others have come to need them.
remove_packages() {
    local ours affected
    mapfile -t ours < <(comm -12 <(sort -u "$PREFIX/packages") <(installed_packages))
    ((${#ours[@]})) || return 0
    affected=$(apt-get --simulate purge "${ours[@]}" | sed -n 's/^Purg \([^ :]*\).*/\1/p' | sort -u)
    if [[ $affected == "$(printf '%s\n' "${ours[@]}")" ]]; then
        DEBIAN_FRONTEND=noninteractive apt-get purge --yes "${ours[@]}" >/dev/null
    else
        apt-mark auto "${ours[@]}" >/dev/null
        echo "other packages need some of ours now; 'apt-get autoremove' removes the rest" >&2
    fi
}

uninstall() {
    local name
    ((EUID == 0)) || refuse "uninstalling needs root: run it again with sudo"
    [[ -e $PREFIX/lock ]] || refuse "nothing is installed in $PREFIX"
    [[ ! -s $PREFIX/packages ]] || remove_packages
    if grep -qs _launch.py "$COMMAND"; then rm "$COMMAND"; fi
    [[ ! -e $PREFIX/linked-python ]] || rm -f "${COMMAND%/*}/python"
    # By name, since the user may have put something there too.
    for name in $(components) code; do rm -rf "$PREFIX/$name"-???????????? "$PREFIX/$name.log"; done
    rm -rf "$COMPLETION" "$PREFIX"/{build,cache,cargo,linked-python,lock,packages}
    rmdir --ignore-fail-on-non-empty "$PREFIX"
}

case ${1:-} in
--uninstall) uninstall ;;
-h | --help) usage ;;
paths) for name in $(components); do printf '%s\t' "$name" && folder "$name"; done ;;
"") install_components "${DEFAULT[@]}" ;;
exercises) install_components "${EXERCISES[@]}" ;;
gate) install_components "${GATE[@]}" ;;
all)
    mapfile -t names < <(components | grep -vxE 'checks|guest|kernel')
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
