# shellcheck shell=bash
# about: a private Rust toolchain, to fetch nginx's source and build quiche
host_packages gcc libc6-dev ca-certificates
unpack_debian trixie rustc-web cargo-web rustfmt-web rust-web-clippy
adopt usr/bin/{rustc,cargo,rustfmt,cargo-clippy,clippy-driver}
