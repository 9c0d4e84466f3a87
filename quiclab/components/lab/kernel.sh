# shellcheck shell=bash
# about: User-Mode Linux, for --clock virtual (built from source, about ten minutes)
# inputs: quiclab/components/_backports.sh quiclab/components/kernel.config quiclab/components/kernel.patch
# shellcheck source=/dev/null
source "$RECIPES/_backports.sh"
if [[ $(uname -m) != x86_64 ]]; then
    echo "User-Mode Linux runs only on x86-64, and this machine is $(uname -m)."
    exit 1
fi
host_packages gcc libc6-dev make flex bison bc patch xz-utils
# Debian 12's tc can't give netem a seed.
unpack_backport linux-source,iproute2
adopt usr/sbin/tc
tar --extract --strip-components=1 --file "$TARGET"/root/usr/src/linux-source-*.tar.xz \
    --exclude=drivers/gpu/drm/amd/include
rm -r "$TARGET/root/usr/src"
patch --strip=1 <"$RECIPES/kernel.patch"
make ARCH=um KCONFIG_ALLCONFIG="$RECIPES/kernel.config" allnoconfig
make ARCH=um --jobs="$(nproc)" linux
strip -o "$TARGET/bin/linux" linux
