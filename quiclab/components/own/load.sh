# shellcheck shell=bash
# about: our load client, on a current libcurl
# needs: network
# inputs: quiclab/components/lab/network.sh quiclab/components/_backports.sh hosts/load/load.h hosts/load/credit.c hosts/load/main.c hosts/load/options.c hosts/load/request.c
# shellcheck source=/dev/null
source "$RECIPES/_backports.sh"
host_packages gcc libc6-dev
unpack_backport libcurl4-openssl-dev,libssl-dev,libngtcp2-dev
# Only these libraries' headers, since the C library's have to be the compiler's own.
for folder in "$TARGET"/root/usr/include/{,*-linux-gnu/}{curl,openssl,ngtcp2}; do
    if [[ -d $folder ]]; then cp -r "$folder" .; fi
done
gcc -O2 -Wall -Wextra -I. -o "$TARGET/root/usr/bin/quiclab-load" "$ROOT"/hosts/load/*.c \
    "$TARGET"/root/usr/lib/*-linux-gnu/lib{curl,ssl,ngtcp2}.so -Wl,--allow-shlib-undefined
rm -r "$TARGET"/root/usr/include "$TARGET"/root/usr/lib/*-linux-gnu/*.a
adopt usr/bin/quiclab-load
"$TARGET/bin/quiclab-load" --version | grep ngtcp2
# The same on Debian 13's own libcurl, whose QUIC is OpenSSL's.
cp "$TARGET"/root/usr/bin/quiclab-load{,-openssl}
patchelf --replace-needed libcurl.so.4 "$(folder network)"/root/usr/lib/*-linux-gnu/libcurl.so.4 \
    "$TARGET/root/usr/bin/quiclab-load-openssl"
ln -s "$TARGET/root/usr/bin/quiclab-load-openssl" "$TARGET/bin/"
"$TARGET/bin/quiclab-load-openssl" --version | grep -v ngtcp2
