# shellcheck shell=bash
# about: the many clients of `capacity` (built from source, about two minutes)
# needs: rust
# inputs: hosts/load/crowd/Cargo.toml hosts/load/crowd/Cargo.lock hosts/load/crowd/src/main.rs hosts/load/crowd/src/connections.rs
use_rust
cargo build --release --locked --target-dir "$PREFIX/cargo/target" \
    --manifest-path "$ROOT/hosts/load/crowd/Cargo.toml"
cp "$PREFIX/cargo/target/release/crowd" "$TARGET/bin/"
