/* The few fields of IP, TCP and UDP that a link looks at. Other frames pass untouched. */
#include "link.h"
#include <netinet/in.h>

enum { LEAST_IPV4 = 20, IPV6 = 40 };

int word_at(const unsigned char *bytes)
{
    return bytes[0] << 8 | bytes[1];
}

void put_word(unsigned char *bytes, int value)
{
    bytes[0] = (unsigned char)(value >> 8);
    bytes[1] = (unsigned char)value;
}

/* RFC 1624. */
static int mended(int checksum, int before, int after)
{
    int sum = (~checksum & 0xffff) + (~before & 0xffff) + after;
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16)) & 0xffff;
}

bool is_ipv6(const struct frame *frame)
{
    return frame->length >= IP + IPV6 && word_at(frame->data + 12) == 0x86dd;
}

int ip_protocol(const struct frame *frame)
{
    if (is_ipv6(frame))
        return frame->data[IP + 6];
    bool is_ipv4 = frame->length >= IP + LEAST_IPV4 && word_at(frame->data + 12) == 0x0800;
    return is_ipv4 ? frame->data[IP + 9] : -1;
}

/* Where a whole TCP or UDP header starts, or 0. */
int segment_of(const struct frame *frame)
{
    int protocol = ip_protocol(frame), start = IP + IPV6;
    if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
        return 0;
    if (!is_ipv6(frame)) {
        if (word_at(frame->data + IP + 6) & 0x1fff) /* a later fragment */
            return 0;
        start = IP + (frame->data[IP] & 0x0f) * 4;
        if (start < IP + LEAST_IPV4)
            return 0;
    }
    return start + (protocol == IPPROTO_TCP ? 20 : 8) <= frame->length ? start : 0;
}

int port_of(const struct frame *frame, bool is_source)
{
    int start = segment_of(frame);
    return start ? word_at(frame->data + start + (is_source ? 0 : 2)) : -1;
}

void set_port(struct frame *frame, bool is_source, int port)
{
    unsigned char *segment = frame->data + segment_of(frame);
    bool is_udp = ip_protocol(frame) == IPPROTO_UDP;
    unsigned char *checksum = segment + (is_udp ? UDP_CHECKSUM : TCP_CHECKSUM);
    int sum = mended(word_at(checksum), port_of(frame, is_source), port);
    if (!is_udp || word_at(checksum)) /* in UDP, 0 means that there is none */
        put_word(checksum, sum || !is_udp ? sum : 0xffff);
    put_word(segment + (is_source ? 0 : 2), port);
}

/* False if the sender has not asked for marks. */
bool mark_congestion(struct frame *frame)
{
    int field = is_ipv6(frame) ? 0x30 : 0x03;
    if (ip_protocol(frame) < 0 || !(frame->data[IP + 1] & field))
        return false;
    unsigned char *header = frame->data + IP;
    int before = word_at(header);
    header[1] |= (unsigned char)field;
    if (!is_ipv6(frame))
        put_word(header + 10, mended(word_at(header + 10), before, word_at(header)));
    return true;
}

/* SplitMix64's finaliser. */
uint64_t mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

uint32_t flow_hash(const struct frame *frame, uint64_t salt)
{
    int protocol = ip_protocol(frame);
    uint64_t hash = mix(salt + (uint64_t)(protocol + 1));
    int end = IP + (is_ipv6(frame) ? IPV6 : LEAST_IPV4);
    for (int at = IP + (is_ipv6(frame) ? 8 : 12); protocol >= 0 && at < end; at += 2)
        hash = mix(hash + (uint64_t)word_at(frame->data + at));
    hash = mix(hash + (uint64_t)(port_of(frame, true) + 1));
    return (uint32_t)mix(hash + (uint64_t)(port_of(frame, false) + 1));
}
