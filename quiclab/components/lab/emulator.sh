# shellcheck shell=bash
# about: the link emulator, for kernels without netem and links beyond it
# inputs: topologies/link/emulator/link.h topologies/link/emulator/main.c topologies/link/emulator/capacity.c topologies/link/emulator/card.c topologies/link/emulator/queue.c topologies/link/emulator/packet.c topologies/link/emulator/nat.c topologies/link/emulator/options.c topologies/link/emulator/record.c
host_packages gcc libc6-dev
gcc -O2 -Wall -Wextra -o "$TARGET/bin/quiclab-link" "$ROOT"/topologies/link/emulator/*.c -lm
