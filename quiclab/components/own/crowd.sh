# shellcheck shell=bash
# about: the many clients of `capacity` (built from source, about two minutes)
# needs: rust
# inputs: quiclab/components/_cargo.sh hosts/load/crowd/Cargo.toml hosts/load/crowd/Cargo.lock hosts/load/crowd/src/main.rs hosts/load/crowd/src/connections.rs
# shellcheck source=/dev/null
source "$RECIPES/_cargo.sh"
build_crate hosts/load/crowd crowd crowd
