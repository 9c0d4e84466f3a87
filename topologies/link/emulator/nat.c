/* A NAT that changes only ports. It does nothing until it is told to forget, or has a time-out. */
#include "link.h"
#include <netinet/in.h>
#include <string.h>

enum { PORTS = 65536, TURNS = 32 };

struct mapping {
    int64_t used_ns;
    int expiries;
};

static int rebindings;
static struct mapping mappings[PORTS];  /* of UDP, by the client's port */
static uint16_t inside_ports[2][PORTS]; /* by whether it is UDP, and the outside port */

void forget_ports(void)
{
    rebindings++;
    memset(inside_ports, 0, sizeof inside_ports);
}

static int outside_port(int port, int expiries)
{
    return port ^ ((rebindings + expiries) % TURNS) << 8;
}

static bool has_expired(const struct mapping *mapping, int64_t now_ns, int64_t timeout_ns)
{
    return timeout_ns && mapping->used_ns && now_ns - mapping->used_ns > timeout_ns;
}

bool translate(struct frame *frame, bool is_up, int64_t timeout_ns)
{
    bool is_udp = ip_protocol(frame) == IPPROTO_UDP;
    if (!is_udp) /* NATs keep a TCP connection for hours (RFC 5382) */
        timeout_ns = 0;
    int port = rebindings || timeout_ns ? port_of(frame, is_up) : -1;
    if (port < 0)
        return true;
    int inside = is_up ? port : inside_ports[is_udp][port];
    struct mapping lasting = {0}, *mapping = is_udp ? &mappings[inside] : &lasting;
    if (has_expired(mapping, frame->at_ns, timeout_ns)) {
        if (!is_up)
            return false;
        inside_ports[is_udp][outside_port(inside, mapping->expiries++)] = 0;
    }
    if (!inside)
        return false;
    mapping->used_ns = frame->at_ns;
    int outside = outside_port(inside, mapping->expiries);
    inside_ports[is_udp][outside] = (uint16_t)inside;
    set_port(frame, is_up, is_up ? outside : inside);
    return true;
}
