# shellcheck shell=bash
# about: our file server on quiche (built from source, about five minutes)
# needs: rust
# inputs: hosts/servers/file_servers/Cargo.toml hosts/servers/file_servers/Cargo.lock hosts/servers/file_servers/src/lib.rs hosts/servers/file_servers/src/listener.rs hosts/servers/file_servers/src/bin/quiche-server.rs
host_packages g++ make cmake git libclang-dev
use_rust
cargo build --release --locked --target-dir "$PREFIX/cargo/target" --features quiche \
    --manifest-path "$ROOT/hosts/servers/file_servers/Cargo.toml"
cp "$PREFIX/cargo/target/release/quiche-server" "$TARGET/bin/"
