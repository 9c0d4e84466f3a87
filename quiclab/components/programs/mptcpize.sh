# shellcheck shell=bash
# about: the library that makes a program's TCP sockets Multipath TCP's
unpack_host_package libmptcpwrap0 root
cp --dereference "$(find root -name 'libmptcpwrap.so*' -print -quit)" "$TARGET/bin/libmptcpwrap.so"
