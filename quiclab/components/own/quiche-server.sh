# shellcheck shell=bash
# about: our file server on quiche (built from source, about five minutes)
# needs: rust
# inputs: quiclab/components/_cargo.sh hosts/servers/file_servers/Cargo.toml hosts/servers/file_servers/Cargo.lock hosts/servers/file_servers/src/lib.rs hosts/servers/file_servers/src/listener.rs hosts/servers/file_servers/src/bin/quiche-server.rs
host_packages g++ make cmake git libclang-dev
# shellcheck source=/dev/null
source "$RECIPES/_cargo.sh"
build_crate hosts/servers/file_servers quiche-server file-servers --features quiche
