/* What a network card does for the kernel at each end of the link. It fills in checksums, cuts a
 * batch into frames (TSO, UDP GSO), and joins frames that arrive together (GRO). */
#include "link.h"
#include <netinet/in.h>
#include <string.h>
#include <sys/uio.h>

enum { GSO_UDP = 5, MOST_JOINED_BYTES = 65000 };
enum { SEQUENCE = 4, ACKNOWLEDGED = 8, TCP_OFFSET = 12, FLAGS = 13, OPTIONS = 20, UDP_LENGTH = 4 };
enum { FIN = 1, PSH = 8, ACK = 16, CWR = 128 };

/* RFC 1071, which works in either byte order. */
static uint16_t summed(const unsigned char *bytes, size_t length, uint64_t sum)
{
    uint32_t word;
    for (; length >= sizeof word; bytes += sizeof word, length -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        sum += word;
    }
    word = 0;
    memcpy(&word, bytes, length);
    for (sum += word; sum >> 16;)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)sum;
}

/* The field holds the sum of the pseudo-header. */
static void complete_checksum(struct frame *frame, size_t start, size_t field)
{
    size_t length = (size_t)frame->length;
    if (start + field + 2 > length)
        return;
    uint16_t sum = summed(frame->data + start, length - start, 0);
    if (sum != 0xffff) /* to UDP, its complement would mean that there is none */
        sum ^= 0xffff;
    memcpy(frame->data + start + field, &sum, sizeof sum);
}

static bool is_tcp(const struct frame *frame)
{
    return ip_protocol(frame) == IPPROTO_TCP;
}

/* Where TCP's or UDP's payload starts, or 0. */
static int payload_of(const struct frame *frame)
{
    int start = segment_of(frame);
    if (!start)
        return 0;
    int size = is_tcp(frame) ? (frame->data[start + TCP_OFFSET] >> 4) * 4 : 8;
    return size >= (is_tcp(frame) ? OPTIONS : 8) && start + size <= frame->length ? start + size : 0;
}

static uint32_t sequence_of(const struct frame *frame)
{
    const unsigned char *field = frame->data + segment_of(frame) + SEQUENCE;
    return (uint32_t)word_at(field) << 16 | (uint32_t)word_at(field + 2);
}

/* Makes its headers those of a frame of this length, with the checksum left to be completed. */
static void set_length(struct frame *frame, int length)
{
    unsigned char *ip = frame->data + IP, *segment = frame->data + segment_of(frame);
    int size = length - segment_of(frame);
    if (is_ipv6(frame)) {
        put_word(ip + 4, size);
    } else {
        put_word(ip + 2, length - IP);
        put_word(ip + 10, 0);
        uint16_t own = (uint16_t)~summed(ip, (size_t)(segment - ip), 0);
        memcpy(ip + 10, &own, sizeof own);
    }
    if (!is_tcp(frame))
        put_word(segment + UDP_LENGTH, size);
    uint64_t rest = (uint64_t)htons((uint16_t)size) + htons((uint16_t)ip_protocol(frame));
    uint16_t sum = is_ipv6(frame) ? summed(ip + 8, 32, rest) : summed(ip + 12, 8, rest);
    memcpy(segment + (is_tcp(frame) ? TCP_CHECKSUM : UDP_CHECKSUM), &sum, 2);
}

struct frame *cut(const struct frame *batch, const struct virtio_net_hdr *about, int number)
{
    int headers = about->gso_type ? payload_of(batch) : 0;
    int most = headers ? about->gso_size : (int)batch->length, offset = number * most;
    int left = (int)batch->length - headers - offset, size = left < most ? left : most;
    if (size <= 0)
        return NULL;
    struct frame *frame = new_frame(headers + size);
    memcpy(frame->data, batch->data, (size_t)headers);
    memcpy(frame->data + headers, batch->data + headers + offset, (size_t)size);
    if (headers && is_tcp(frame)) {
        unsigned char *segment = frame->data + segment_of(frame);
        uint32_t sequence = htonl(sequence_of(batch) + (uint32_t)offset);
        memcpy(segment + SEQUENCE, &sequence, sizeof sequence);
        if (number)
            segment[FLAGS] &= (unsigned char)~CWR;
        if (offset + most + headers < batch->length)
            segment[FLAGS] &= (unsigned char)~(FIN | PSH);
    }
    if (headers && !is_ipv6(frame))
        put_word(frame->data + IP + 4, word_at(batch->data + IP + 4) + number);
    if (headers)
        set_length(frame, headers + size);
    if (about->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
        complete_checksum(frame, about->csum_start, about->csum_offset);
    return frame;
}

static bool agree(const struct frame *one, const struct frame *other, int start, int end)
{
    return !memcmp(one->data + start, other->data + start, (size_t)(end - start));
}

/* Fragments are left alone. */
static bool is_joinable(const struct frame *frame)
{
    return payload_of(frame) && (is_ipv6(frame) || !(word_at(frame->data + IP + 6) & 0x2000));
}

/* By Linux's rules: the same flow and marks, and no payload longer than the one before it. */
static bool continues(const struct frame *last, const struct frame *next)
{
    int start = segment_of(last), headers = payload_of(last);
    if (!is_joinable(next) || payload_of(next) != headers || next->length == headers)
        return false;
    if (next->length > last->length || ip_protocol(next) != ip_protocol(last))
        return false;
    if (!agree(last, next, 0, IP + 2) || !agree(last, next, IP + (is_ipv6(last) ? 8 : 12), start + 4))
        return false;
    if (!is_tcp(last))
        return true;
    return last->data[start + FLAGS] == ACK && (next->data[start + FLAGS] & ~PSH) == ACK
           && sequence_of(next) == sequence_of(last) + (uint32_t)(last->length - headers)
           && agree(last, next, start + ACKNOWLEDGED, start + FLAGS)
           && agree(last, next, start + FLAGS + 1, start + TCP_CHECKSUM)
           && agree(last, next, start + OPTIONS, headers);
}

int join(struct frame *first, int64_t due_ns, struct virtio_net_hdr *about, struct iovec *pieces)
{
    if (!is_joinable(first))
        return 1;
    int headers = payload_of(first), start = segment_of(first), length = (int)first->length, count = 1;
    struct frame *last = first;
    for (; count < MOST_JOINED && last->length == first->length; count++, last = last->next) {
        struct frame *next = last->next;
        if (!next || next->at_ns > due_ns || length + next->length > MOST_JOINED_BYTES || !continues(last, next))
            break;
        pieces[count] = (struct iovec){next->data + headers, (size_t)(next->length - headers)};
        length += (int)next->length - headers;
    }
    if (is_tcp(first))
        first->data[start + FLAGS] = last->data[start + FLAGS];
    set_length(first, length);
    about->flags = VIRTIO_NET_HDR_F_NEEDS_CSUM; /* which the kernel takes for a checked frame */
    about->csum_start = (uint16_t)start;
    about->csum_offset = is_tcp(first) ? TCP_CHECKSUM : UDP_CHECKSUM;
    if (count > 1) {
        uint8_t of_tcp = is_ipv6(first) ? VIRTIO_NET_HDR_GSO_TCPV6 : VIRTIO_NET_HDR_GSO_TCPV4;
        about->gso_type = is_tcp(first) ? of_tcp : GSO_UDP;
        about->hdr_len = (uint16_t)headers;
        about->gso_size = (uint16_t)(first->length - headers);
    }
    return count;
}
