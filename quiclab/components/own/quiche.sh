# shellcheck shell=bash
# about: our quiche client (built from source, about five minutes)
# needs: rust
# inputs: quiclab/components/_cargo.sh hosts/clients/quiche_client/Cargo.toml hosts/clients/quiche_client/Cargo.lock hosts/clients/quiche_client/src/main.rs hosts/clients/quiche_client/src/lib.rs hosts/clients/quiche_client/src/addresses.rs hosts/clients/quiche_client/src/route.rs
host_packages g++ make cmake git libclang-dev
# shellcheck source=/dev/null
source "$RECIPES/_cargo.sh"
build_crate hosts/clients/quiche_client quiche-client quiche-client
