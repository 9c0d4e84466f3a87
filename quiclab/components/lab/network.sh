# shellcheck shell=bash
# about: Open vSwitch, nginx 1.26, curl, wget2, gtlsclient, iperf3 and network tools
host_packages iproute2 ethtool iputils-ping tcpdump net-tools netbase procps
unpack_debian trixie openvswitch-switch nginx curl wget2 ngtcp2-client iperf3
adopt usr/lib/openvswitch-switch/ovs-vswitchd usr/sbin/{ovsdb-server,nginx} \
    usr/bin/{ovs-vsctl,ovs-ofctl,ovs-appctl,ovs-dpctl,ovsdb-tool,curl,wget2,gtlsclient,iperf3}
"$TARGET/bin/ovsdb-tool" create "$TARGET/empty.db" \
    "$TARGET/root/usr/share/openvswitch/vswitch.ovsschema"
chmod 644 "$TARGET/empty.db"

# Mininet itself comes with the Python environment; only this helper is a binary.
unpack_host_package mininet mininet
cp mininet/usr/bin/mnexec "$TARGET/bin/"
