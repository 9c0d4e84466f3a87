# shellcheck shell=bash
# Builds a binary of one of our crates: build_crate FOLDER BINARY 'OUR PACKAGES' [cargo's flags]
# The build folder is kept, so that an edit doesn't rebuild BoringSSL. Other checkouts share it, and
# cargo goes by the times of files, so our own packages are always built anew.
build_crate() {
    local package where=(--release --locked --target-dir "$PREFIX/cargo/target")
    where+=(--manifest-path "$ROOT/$1/Cargo.toml")
    use_rust
    for package in $3; do cargo clean "${where[@]}" --package "$package"; done
    cargo build "${where[@]}" "${@:4}"
    cp "$PREFIX/cargo/target/release/$2" "$TARGET/bin/"
}
