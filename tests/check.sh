#!/usr/bin/env bash
# Every check. `sudo ./setup.sh test` installs the tools, puts them on the PATH and runs this.
set -euo pipefail
cd "$(dirname "$0")/.."

# Nothing of root's is left in the checkout.
cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT
export PYTHONDONTWRITEBYTECODE=1 HYPOTHESIS_STORAGE_DIRECTORY=$cache RUFF_NO_CACHE=true

step() {
    echo "== $*"
    "$@"
}

step ruff check .
step ruff format --check .
step mypy --cache-dir "$cache"
step lint-imports --no-cache
step shellcheck setup.sh .ci/run tests/check.sh tests/guest/init vm/*.sh \
    cli/completion.bash hosts/interop/*.sh quiclab/components/{,*/}*.sh quiclab/components/lock
step cppcheck --quiet --error-exitcode=1 --enable=warning,style,performance,portability \
    topologies/link/emulator hosts/load
step eslint --config hosts/browser/eslint.config.mjs hosts/browser benchmarks analysis/report/html
for crate in hosts/clients/quiche_client hosts/servers/file_servers; do
    mapfile -t sources < <(find "$crate/src" -name '*.rs')
    step rustfmt --check --edition 2021 "${sources[@]}"
    step cargo clippy --quiet --release --locked --all-features --target-dir "$CARGO_HOME/target" \
        --manifest-path "$crate/Cargo.toml" -- --deny warnings
done
if (($#)); then
    step pytest "$@"
    exit
fi

# Guest kernels and the unit tests keep the cores busy for minutes. Tests of what programs do can share
# the machine with them, but those that judge real times or the CPU's shares wait until they have gone.
guests=(tests/integration/engine/test_{guest,virtual_clock}.py)
sharing=(tests/integration/workloads/test_{downloads,implementations,own_programs,pages,video}.py)
computing=(tests/unit/{analysis,inputs})
nice -n 19 pytest "${guests[@]}" >"$cache/guests.log" 2>&1 &
behind=("$!")
nice -n 19 pytest "${computing[@]}" >"$cache/computing.log" 2>&1 &
behind+=("$!")
status=0
step pytest "${sharing[@]}" tests/unit "${computing[@]/#/--ignore=}" || status=$?
for process in "${behind[@]}"; do
    wait "$process" || status=$?
done
cat "$cache"/{computing,guests}.log
step pytest tests/integration "${guests[@]/#/--ignore=}" "${sharing[@]/#/--ignore=}" || status=$?
exit "$status"
