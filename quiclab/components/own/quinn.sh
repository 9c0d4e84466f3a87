# shellcheck shell=bash
# about: our file server on quinn (built from source, about two minutes)
# needs: rust
# inputs: hosts/servers/file_servers/Cargo.toml hosts/servers/file_servers/Cargo.lock hosts/servers/file_servers/src/lib.rs hosts/servers/file_servers/src/bin/quinn-server.rs
host_packages gcc libc6-dev
use_rust
cargo build --release --locked --target-dir "$PREFIX/cargo/target" --features quinn \
    --manifest-path "$ROOT/hosts/servers/file_servers/Cargo.toml"
cp "$PREFIX/cargo/target/release/quinn-server" "$TARGET/bin/"
