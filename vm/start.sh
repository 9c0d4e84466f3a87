#!/usr/bin/env bash
# Starts a virtual machine from Debian's own cloud image. It needs QEMU and curl, and no root.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
home=${QUICLAB_VM:-$HOME/.local/share/quiclab/vm}

refuse() {
    echo "start.sh: $1" >&2
    exit 2
}

case $(uname -m) in
arm64 | aarch64) processor=arm64 qemu=(qemu-system-aarch64 -machine virt) ;;
*) processor=amd64 qemu=(qemu-system-x86_64 -machine q35) ;;
esac
for program in "${qemu[0]}" qemu-img curl; do
    command -v "$program" >/dev/null || refuse "this needs $program; see docs/setup.md"
done
if [[ $processor == arm64 ]]; then
    firmware=/usr/share/qemu-efi-aarch64/QEMU_EFI.fd
    [[ -e $firmware ]] || firmware=edk2-aarch64-code.fd # QEMU's own, as Homebrew has it
    qemu+=(-bios "$firmware")
fi
if [[ $(uname) == Darwin ]]; then
    qemu+=(-accel hvf -cpu host)
elif [[ -w /dev/kvm ]]; then
    qemu+=(-accel kvm -cpu host)
else
    echo "start.sh: without /dev/kvm the machine is emulated, and too slow for valid trials" >&2
    qemu+=(-accel tcg -cpu max)
fi

mkdir -p "$home/seed"
cd "$home"
if [[ ! -e disk.qcow2 ]]; then
    # Not "genericcloud", whose kernel can't mount the shared folder.
    debian=https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-generic-$processor.qcow2
    curl --fail --location --output draft.qcow2 "${QUICLAB_IMAGE_URL:-$debian}"
    qemu-img resize -q -f qcow2 draft.qcow2 20G
    mv draft.qcow2 disk.qcow2
fi
tr -d '\r' <"$checkout/vm/user-data" >seed/user-data
printf 'instance-id: quiclab\nlocal-hostname: quiclab\n' >seed/meta-data

exec "${qemu[@]}" -smp "${QUICLAB_CPUS:-2}" -m "${QUICLAB_MEMORY_MB:-4096}" -nographic \
    -drive if=virtio,format=qcow2,file=disk.qcow2 \
    -drive if=virtio,format=raw,readonly=on,file.driver=vvfat,file.dir=seed,file.label=CIDATA \
    -netdev user,id=outside -device virtio-net-pci,netdev=outside,romfile= \
    -virtfs "local,path=${checkout//,/,,},mount_tag=checkout,security_model=none" "$@"
