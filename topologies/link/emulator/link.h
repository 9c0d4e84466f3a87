/* One direction of a link: NAT and policers, loss, the queue, serialisation, then delay. */
#ifndef LINK_H
#define LINK_H
#include <linux/virtio_net.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

enum { SECOND_NS = 1000000000, FULL_FRAME = 1514, FLOWS = 1024, MOST_JOINED = 64 };
enum { IP = 14, TCP_CHECKSUM = 16, UDP_CHECKSUM = 6 }; /* where they start */

enum fate {
    ON_ITS_WAY,
    DELIVERED,
    LOSS,
    QUEUE,
    AQM,
    OUTAGE,
    POLICER,
    NAT,
    LINK_DOWN,
    STRAY,
    BLACK_HOLE = 11,
    BUCKET,
};

/* The record starts with this, and then has entries that are each followed by their frame. */
struct record {
    uint64_t bytes, is_cut;
};

struct entry {
    int64_t entered_ns, served_ns, sent_ns, left_ns;
    uint32_t length;
    uint8_t is_down, fate, is_marked;
};

struct frame {
    struct frame *next, *previous;
    struct entry *entry;
    int64_t at_ns; /* when it joined the queue; once past it, when it is due */
    int64_t length;
    unsigned char data[];
};

/* A file of rows of doubles, whose first column rises. */
struct table {
    const double *cells;
    size_t rows, columns;
};

/* What can be sent by when: rows of (seconds, bytes so far), from (0, 0). */
struct capacity {
    struct table curve;
    double rate_bps; /* after the last row; 0 with rows: they repeat; 0 without: unlimited */
    bool in_steps;   /* each row is a chance to send IP packets at once, as in Mahimahi */
};

struct flow {
    struct frame *first, *last;
    struct flow *next; /* in the list of new or old flows */
    int64_t bytes, deficit;
    bool is_listed, is_dropping;
    int64_t above_until_ns, drop_at_ns;
    uint32_t drops, drops_before;
};

struct flow_list {
    struct flow *first, *last;
};

enum discipline { DROPTAIL, CODEL, FQ_CODEL };

struct queue {
    enum discipline discipline;
    bool marks;
    int64_t limit; /* bytes or, if negative, frames */
    uint64_t salt;
    int64_t bytes, frames;
    uint64_t dropped, marked;
    struct flow flows[FLOWS];
    struct flow_list fresh, old;
};

/* options.c: each ends the program if it can't. */
_Noreturn void die(const char *what);
double option(char *const *words, const char *prefix, const char *name, double least, double most);
struct table table_option(char *const *words, const char *prefix, const char *name, size_t columns);
void *shared_option(char *const *words, const char *name, double least, size_t *size);

/* record.c: `finish` frees the frame. */
struct frame *new_frame(int64_t length);
void start_record(void *mapping, size_t bytes);
void record_arrival(struct frame *frame, bool is_down);
void finish(struct frame *frame, enum fate fate, int64_t at_ns);

/* capacity.c */
size_t row_at(const struct table *table, size_t column, double value);
double bytes_by(const struct capacity *capacity, double at_s);
double time_for(const struct capacity *capacity, double bytes);

/* queue.c: both own the frames that they drop. A frame that can be sent at once takes no room. */
void enqueue(struct queue *queue, struct frame *frame, bool is_idle);
struct frame *dequeue(struct queue *queue, int64_t now_ns);

/* nat.c: `translate` is false if the NAT knows no such port. A time-out of 0 is none. */
void forget_ports(void);
bool translate(struct frame *frame, bool is_up, int64_t timeout_ns);

/* card.c: `cut` gives a batch's frames by number, and NULL after the last. `join` rewrites the
 * first frame's headers, adds the payloads of those after it to `pieces`, and counts them all. */
struct frame *cut(const struct frame *batch, const struct virtio_net_hdr *about, int number);
int join(struct frame *first, int64_t due_ns, struct virtio_net_hdr *about, struct iovec *pieces);

/* packet.c */
int word_at(const unsigned char *bytes);
void put_word(unsigned char *bytes, int value);
bool is_ipv6(const struct frame *frame);
int segment_of(const struct frame *frame);
int ip_protocol(const struct frame *frame);
uint32_t flow_hash(const struct frame *frame, uint64_t salt);
bool mark_congestion(struct frame *frame);
int port_of(const struct frame *frame, bool is_source);
void set_port(struct frame *frame, bool is_source, int port);
uint64_t mix(uint64_t value);

#endif
