# shellcheck shell=bash
# about: our quiche client (built from source, about five minutes)
# needs: rust
# inputs: hosts/clients/quiche_client/Cargo.toml hosts/clients/quiche_client/Cargo.lock hosts/clients/quiche_client/src/main.rs hosts/clients/quiche_client/src/lib.rs hosts/clients/quiche_client/src/addresses.rs hosts/clients/quiche_client/src/route.rs
host_packages g++ make cmake git libclang-dev
use_rust
# The build folder is kept, so that an edit to the client doesn't rebuild BoringSSL.
cargo build --release --locked --target-dir "$PREFIX/cargo/target" \
    --manifest-path "$ROOT/hosts/clients/quiche_client/Cargo.toml"
cp "$PREFIX/cargo/target/release/quiche-client" "$TARGET/bin/"
