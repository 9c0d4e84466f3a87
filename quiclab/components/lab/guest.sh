# shellcheck shell=bash
# about: QEMU with Debian 12's stock kernel, and Vagrant, for the checks
host_packages qemu-system-x86 kmod cpio
# Ubuntu has no Vagrant package; there the check needs one that the user has installed.
command -v vagrant || host_packages vagrant
unpack_debian bookworm linux-image-amd64 busybox-static
mv "$TARGET"/root/boot/vmlinuz-* "$TARGET/vmlinuz"
mv "$TARGET/root/bin/busybox" "$TARGET/bin/"
mkdir "$TARGET/lib"
mv "$TARGET/root/lib/modules" "$TARGET/lib/"
rm -rf "$TARGET/root"
depmod --basedir "$TARGET" "$(basename "$TARGET"/lib/modules/*)"
