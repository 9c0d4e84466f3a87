# shellcheck shell=bash
# about: our file server on quinn (built from source, about two minutes)
# needs: rust
# inputs: quiclab/components/_cargo.sh hosts/servers/file_servers/Cargo.toml hosts/servers/file_servers/Cargo.lock hosts/servers/file_servers/src/lib.rs hosts/servers/file_servers/src/bin/quinn-server.rs
host_packages gcc libc6-dev
# shellcheck source=/dev/null
source "$RECIPES/_cargo.sh"
build_crate hosts/servers/file_servers quinn-server file-servers --features quinn
