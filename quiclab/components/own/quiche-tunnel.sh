# shellcheck shell=bash
# about: our MASQUE proxy and client on quiche (built from source, about five minutes)
# needs: rust
# inputs: quiclab/components/_cargo.sh hosts/masque/native/Cargo.toml hosts/masque/native/Cargo.lock hosts/masque/native/src/capsules.rs hosts/masque/native/src/client.rs hosts/masque/native/src/main.rs hosts/masque/native/src/proxy.rs hosts/masque/native/src/session.rs hosts/masque/native/src/sockets.rs hosts/masque/native/src/targets.rs hosts/servers/file_servers/src/lib.rs hosts/servers/file_servers/src/listener.rs hosts/clients/quiche_client/src/lib.rs hosts/clients/quiche_client/src/addresses.rs hosts/clients/quiche_client/src/route.rs
host_packages g++ make cmake git libclang-dev
# shellcheck source=/dev/null
source "$RECIPES/_cargo.sh"
build_crate hosts/masque/native quiche-tunnel 'quiche-tunnel file-servers quiche-client'
