# shellcheck shell=bash
# about: the link emulator, for kernels without netem
# inputs: topologies/link/emulator.c
host_packages gcc libc6-dev
gcc -O2 -Wall -Wextra -o "$TARGET/bin/quiclab-link" "$ROOT/topologies/link/emulator.c"
