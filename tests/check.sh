#!/usr/bin/env bash
# Every check. `sudo ./setup.sh test` installs the tools, puts them on the PATH and runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

# Nothing of root's is left in the checkout.
packages=(analysis campaigns cli experiments hosts quiclab testbed topologies)
cache=$(mktemp -d)
trap 'rm -rf "$cache"; find "${packages[@]}" -name __pycache__ -prune -exec rm -rf {} +' EXIT
export PYTHONDONTWRITEBYTECODE=1 HYPOTHESIS_STORAGE_DIRECTORY=$cache RUFF_NO_CACHE=true

step() {
    echo "== $*"
    "$@"
}

slow_linters() {
    step mypy --cache-dir "$cache"
    step cppcheck --quiet --error-exitcode=1 --enable=warning,style,performance,portability \
        topologies/link/emulator hosts/load
    step eslint --config hosts/browser/eslint.config.mjs hosts/browser benchmarks analysis/report/html tests
    for crate in hosts/clients/quiche_client hosts/servers/file_servers hosts/masque/native hosts/load/crowd; do
        mapfile -t sources < <(find "$crate/src" -name '*.rs')
        step rustfmt --check --edition 2021 "${sources[@]}"
        step cargo clippy --quiet --release --locked --all-features --target-dir "$CARGO_HOME/target" \
            --manifest-path "$crate/Cargo.toml" -- --deny warnings
    done
}

declare -A running
status=0

# Starts a command under a name. Its output is shown once it is awaited.
start() {
    "${@:2}" >"$cache/$1.log" 2>&1 &
    running[$1]=$!
}

await() {
    for name in "$@"; do
        wait "${running[$name]}" || status=$?
        echo "== $name, ended by $SECONDS s"
        cat "$cache/$name.log"
    done
}

step ruff check .
step ruff format --check .
step lint-imports --no-cache
step shellcheck setup.sh .ci/run tests/check.sh tests/guest/init vm/*.sh \
    cli/completion.bash hosts/interop/*.sh quiclab/components/{,*/}*.sh quiclab/components/lock
if (($#)); then
    slow_linters
    step pytest "$@"
    exit
fi

# The tests start the lab some hundred times, and an emulated processor compiles slowly.
python -m compileall -q "${packages[@]}"

# Trials mostly wait, so two groups run at a time, and what only computes gets the CPU that they leave.
# A browser fills the cores in bursts, so the tests beside it are those that set the audit aside.
all=tests/integration
guests=("$all"/engine/test_{guest,virtual_clock,gate}.py)
browsers=("$all"/workloads/test_{downloads,pages,private_pages,replay,video}.py)
links=("$all"/{network,explain/test_budget.py,workloads/test_{requests,uploads}.py})
alone=("$all"/{engine/test_starvation.py,workloads/test_evidence.py}) # they judge the CPU's shares
named=("${guests[@]}" "${browsers[@]}" "${links[@]}" "${alone[@]}")

start guest nice pytest "${guests[0]}"
start virtual nice pytest "${guests[@]:1}"
start browsers pytest "${browsers[@]}"
start links pytest "${links[@]}"
await browsers links
start engine pytest "$all/engine" "${named[@]/#/--ignore=}"
start others pytest "$all" --ignore="$all/engine" "${named[@]/#/--ignore=}"
await guest virtual engine others
# Starvation is tested on the first core, so the last is free.
start unit nice taskset -c "$(python -c 'import os; print(max(os.sched_getaffinity(0)))')" pytest tests/unit
start starvation pytest "${alone[0]}"
await starvation
start linters slow_linters
start audit pytest "${alone[1]}"
await audit unit linters
exit "$status"
