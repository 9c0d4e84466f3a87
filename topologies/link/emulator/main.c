/* A shaped link between two TAP devices.
 *
 *   quiclab-link clock=FD record=FD up.NAME=NUMBER... down.NAME=NUMBER...
 *
 * The clock is eight shared bytes: when the trial's first packet came, or 0. `configure` has the
 * names for a direction, whose frames leave through the other's descriptor. Each read and write
 * starts with virtio's header.
 *
 * Each byte on standard input is answered with the counters, as one line of JSON; an `n` first
 * makes the NAT forget its ports. The end of standard input ends the program. */
#define _GNU_SOURCE
#include "link.h"
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_BATCH = 65536 + FULL_FRAME,
    /* Reading stops after this many frames, so that a flood can't hold back those that are due. */
    READ_BATCH = 32,
    /* A frame waits for those that are due so soon after it, as under a card's moderation of
     * interrupts. Waking for each would cost more than all else. */
    COMPANY_NS = 125000,
    LATE_NS = 1000000,
    MAX_HELD_BYTES = 1 << 30,
    ETHERNET_BYTES = 14,
    CROSS_TRAFFIC = 253, /* an IP protocol */
    POLICER_BYTES = 20 * FULL_FRAME,
};

struct policer {
    double rate_bps; /* negative: it passes all */
    double bucket_bytes, spent_bytes;
    int64_t seen_ns;
};

struct direction {
    int in, out;
    bool is_up;
    struct capacity capacity;
    struct table schedule;       /* rows of (seconds, delay in ns, loss) */
    struct table udp_schedule;   /* rows of (seconds, the rate of UDP's policer) */
    struct table queue_schedule; /* rows of (seconds, the queue's limit) */
    int64_t largest_frame, nat_timeout_ns, aggregate_ns;
    double delay_ns, loss, burst, jitter_ns, reorder, offset_s;
    bool keeps_order, offloads;
    uint64_t loss_dice, jitter_dice, reorder_dice; /* apart, so that none shifts another's luck */

    bool is_in_burst;
    struct policer udp, policer;
    struct queue queue;
    int64_t epoch_ns; /* that `used_bytes` counts from */
    double used_bytes;
    int64_t busy_until_ns, last_due_ns;
    struct frame *first, *last; /* past the queue, by when they are due */
    int64_t held_bytes;

    uint64_t sent, sent_bytes, lost, late, stray, served, waited_ns;
    int64_t receiving_ns; /* the receiver's kernel handles a frame while this program writes it */
};

static volatile int64_t *epoch_ns;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* In [0, 1). */
static double next_random(uint64_t *dice)
{
    return (double)(mix(*dice += 0x9e3779b97f4a7c15U) >> 11) * 0x1p-53;
}

static double link_time_s(const struct direction *way, int64_t at_ns)
{
    return way->offset_s + fmax(0, (double)(at_ns - way->epoch_ns) / SECOND_NS);
}

/* The values in force at this moment, or NULL without a schedule. */
static const double *scheduled(const struct direction *way, const struct table *table, int64_t at_ns)
{
    if (!table->rows)
        return NULL;
    size_t row = row_at(table, 0, link_time_s(way, at_ns) - way->offset_s);
    return table->cells + row * table->columns + 1;
}

static void follow_schedule(struct direction *way, int64_t at_ns)
{
    const double *values = scheduled(way, &way->schedule, at_ns);
    if (values) {
        way->delay_ns = values[0];
        way->loss = values[1];
    }
    if ((values = scheduled(way, &way->udp_schedule, at_ns)))
        way->udp.rate_bps = values[0];
    if ((values = scheduled(way, &way->queue_schedule, at_ns)))
        way->queue.limit = (int64_t)values[0];
}

/* Bursts are Gilbert and Elliott's chain, with a good state that loses none and a bad one all. */
static bool is_lost(struct direction *way)
{
    double chance = way->loss;
    if (way->burst > 0 && chance > 0 && chance < 1)
        chance = way->is_in_burst ? 1 - 1 / way->burst : chance / (1 - chance) / way->burst;
    return way->is_in_burst = next_random(&way->loss_dice) < chance;
}

static bool is_policed(struct policer *policer, const struct frame *frame)
{
    if (policer->rate_bps < 0)
        return false;
    if (policer->rate_bps <= 0) /* whatever an earlier rate has left */
        return true;
    double earned = (double)(frame->at_ns - policer->seen_ns) / SECOND_NS * policer->rate_bps / 8;
    policer->spent_bytes = fmax(policer->spent_bytes - earned, 0);
    policer->seen_ns = frame->at_ns;
    if (policer->spent_bytes + (double)frame->length > policer->bucket_bytes)
        return true;
    policer->spent_bytes += (double)frame->length;
    return false;
}

static enum fate entrance_fate(struct direction *way, const struct frame *frame)
{
    if (frame->length > way->largest_frame && ip_protocol(frame) != CROSS_TRAFFIC)
        return BLACK_HOLE;
    if (ip_protocol(frame) == IPPROTO_UDP && is_policed(&way->udp, frame))
        return POLICER;
    if (is_policed(&way->policer, frame))
        return BUCKET;
    if (!is_lost(way))
        return ON_ITS_WAY;
    return way->loss < 1 ? LOSS : OUTAGE;
}

static void delay(struct direction *way, struct frame *frame)
{
    follow_schedule(way, way->busy_until_ns);
    double delay_ns = way->delay_ns;
    if (way->jitter_ns > 0)
        delay_ns = fmax(0, delay_ns + (2 * next_random(&way->jitter_dice) - 1) * way->jitter_ns);
    frame->at_ns = way->busy_until_ns;
    if (next_random(&way->reorder_dice) >= way->reorder) { /* or it skips the delay */
        frame->at_ns += (int64_t)delay_ns;
        if (way->aggregate_ns) /* it waits for the next turn of the radio */
            frame->at_ns += way->aggregate_ns - frame->at_ns % way->aggregate_ns;
        if (way->keeps_order && frame->at_ns < way->last_due_ns)
            frame->at_ns = way->last_due_ns;
        way->last_due_ns = frame->at_ns;
    }
    struct frame *before = way->last;
    while (before && before->at_ns > frame->at_ns)
        before = before->previous;
    frame->previous = before;
    frame->next = before ? before->next : way->first;
    *(before ? &before->next : &way->first) = frame;
    *(frame->next ? &frame->next->previous : &way->last) = frame;
    way->held_bytes += frame->length;
}

/* Serves the queue up to now at the exact moments, however late this program woke. */
static void serve(struct direction *way, int64_t now)
{
    const struct capacity *capacity = &way->capacity;
    while (way->queue.frames && way->busy_until_ns <= now) {
        struct frame *frame = dequeue(&way->queue, way->busy_until_ns);
        if (!frame)
            return;
        way->served++;
        frame->entry->served_ns = way->busy_until_ns;
        way->waited_ns += (uint64_t)(way->busy_until_ns - frame->at_ns);
        if (capacity->rate_bps > 0 || capacity->curve.rows) {
            way->used_bytes += (double)(frame->length - ETHERNET_BYTES * capacity->in_steps);
            double end_s = time_for(capacity, way->used_bytes) - way->offset_s;
            int64_t end_ns = way->epoch_ns + (int64_t)(end_s * SECOND_NS);
            way->busy_until_ns = end_ns > way->busy_until_ns ? end_ns : way->busy_until_ns;
        }
        frame->entry->sent_ns = way->busy_until_ns;
        delay(way, frame);
    }
}

static void admit(struct direction *way, struct frame *frame)
{
    int64_t now = frame->at_ns;
    serve(way, now);
    if (!*epoch_ns && ip_protocol(frame) != CROSS_TRAFFIC)
        *epoch_ns = now;
    bool is_idle = !way->queue.frames && way->busy_until_ns <= now;
    int64_t epoch = *epoch_ns ? *epoch_ns : is_idle ? now : way->epoch_ns;
    if (is_idle || epoch != way->epoch_ns) { /* capacity that nothing used is gone */
        way->epoch_ns = epoch;
        way->busy_until_ns = now;
        way->used_bytes = bytes_by(&way->capacity, link_time_s(way, now));
    }
    follow_schedule(way, now);
    /* The record has the ports that the server knows, in both directions. */
    if (!way->is_up)
        record_arrival(frame, true);
    bool is_known = translate(frame, way->is_up, way->nat_timeout_ns);
    if (way->is_up)
        record_arrival(frame, false);
    enum fate fate = is_known ? entrance_fate(way, frame) : NAT;
    if (fate != ON_ITS_WAY) {
        way->lost++;
        finish(frame, fate, now);
        return;
    }
    enqueue(&way->queue, frame, is_idle);
    serve(way, now);
}

static void receive(struct direction *way)
{
    static struct frame *batch;
    struct virtio_net_hdr about;
    if (!batch)
        batch = new_frame(MAX_BATCH);
    const struct iovec pieces[] = {{&about, sizeof about}, {batch->data, MAX_BATCH}};
    for (int count = 0; count < READ_BATCH;) {
        batch->length = readv(way->in, pieces, 2) - (ssize_t)sizeof about;
        if (batch->length < 0 && errno == EAGAIN)
            return;
        if (batch->length <= 0)
            die("reading a frame");
        int64_t now = now_ns();
        struct frame *frame;
        for (int number = 0; (frame = cut(batch, &about, number)); number++, count++) {
            frame->at_ns = now;
            if (way->held_bytes + way->queue.bytes < MAX_HELD_BYTES) {
                admit(way, frame);
            } else {
                way->stray++;
                free(frame);
            }
        }
    }
}

static void release_first(struct direction *way, enum fate fate, int64_t now)
{
    struct frame *frame = way->first;
    way->first = frame->next;
    *(way->first ? &way->first->previous : &way->last) = NULL;
    way->held_bytes -= frame->length;
    finish(frame, fate, now);
}

/* When to hand frames over next. A lone one and a flight's last go on time, as do all full ones
 * below 96 Mbit/s. */
static int64_t next_due_ns(const struct direction *way)
{
    int64_t due = INT64_MAX;
    const struct frame *each = way->first;
    for (; each && each->at_ns <= way->first->at_ns + COMPANY_NS; each = each->next)
        due = each->at_ns;
    return due;
}

/* Writes the first frame, with any that can be joined to it. */
static void hand_over(struct direction *way, int64_t now)
{
    struct virtio_net_hdr about = {0};
    struct iovec pieces[1 + MOST_JOINED];
    pieces[0] = (struct iovec){&about, sizeof about};
    pieces[1] = (struct iovec){way->first->data, (size_t)way->first->length};
    int count = way->offloads ? join(way->first, now, &about, pieces + 1) : 1;
    enum fate fate = DELIVERED;
    int64_t began = now_ns();
    if (writev(way->out, pieces, 1 + count) < 0) /* EIO: the interface is down, as after a move */
        fate = errno == EIO ? LINK_DOWN : STRAY;
    way->receiving_ns += now_ns() - began;
    while (count--) {
        if (fate == DELIVERED) {
            way->sent++;
            way->sent_bytes += (uint64_t)way->first->length;
            way->late += began - way->first->at_ns > LATE_NS;
        }
        way->stray += fate == STRAY;
        release_first(way, fate, began);
    }
}

static void deliver(struct direction *way)
{
    int64_t now = now_ns();
    serve(way, now);
    if (next_due_ns(way) > now)
        return;
    while (way->first && way->first->at_ns <= now)
        hand_over(way, now);
}

static void print_counters(const struct direction ways[2])
{
    for (int side = 0; side < 2; side++) {
        const struct direction *way = &ways[side];
        printf("%s{\"sent\":%" PRIu64 ",\"sent_bytes\":%" PRIu64 ",\"lost\":%" PRIu64
               ",\"dropped\":%" PRIu64 ",\"late\":%" PRIu64 ",\"stray\":%" PRIu64
               ",\"marked\":%" PRIu64 ",\"served\":%" PRIu64 ",\"waited_ns\":%" PRIu64
               ",\"queued_bytes\":%" PRId64 ",\"receiving_ns\":%" PRId64 "}",
               side ? "," : "[", way->sent, way->sent_bytes, way->lost, way->queue.dropped,
               way->late, way->stray, way->queue.marked, way->served, way->waited_ns,
               way->queue.bytes, way->receiving_ns);
    }
    if (puts("]") < 0 || fflush(stdout) != 0)
        die("writing the counters");
}

static void configure(struct direction *way, char *const *words)
{
    const char *own = way->is_up ? "up." : "down.";
    way->in = (int)option(words, own, "tap", 3, 1e6);
    way->capacity.rate_bps = option(words, own, "rate-bps", 0, 1e12);
    way->capacity.curve = table_option(words, own, "curve", 2);
    way->capacity.in_steps = option(words, own, "in-steps", 0, 1) > 0;
    way->offset_s = option(words, own, "trace_offset_s", 0, 1e9);
    way->delay_ns = option(words, own, "delay-ns", 0, 1e12);
    way->loss = option(words, own, "loss", 0, 1);
    way->schedule = table_option(words, own, "schedule", 3);
    way->burst = option(words, own, "burst", 0, 1e6);
    way->jitter_ns = option(words, own, "jitter_ms", 0, 1e6) * 1e6;
    way->keeps_order = option(words, own, "jitter_reorders", 0, 1) <= 0;
    way->offloads = option(words, own, "offload", 0, 1) > 0;
    way->reorder = option(words, own, "reorder_pct", 0, 100) / 100;
    way->udp.rate_bps = option(words, own, "udp-bps", -1, 1e12);
    way->udp.bucket_bytes = POLICER_BYTES;
    way->policer.rate_bps = option(words, own, "policer-bps", -1, 1e12);
    way->policer.bucket_bytes = option(words, own, "bucket", 0, 1e12);
    way->aggregate_ns = (int64_t)(option(words, own, "aggregate_ms", 0, 1e6) * 1e6);
    way->udp_schedule = table_option(words, own, "udp-schedule", 2);
    way->largest_frame = ETHERNET_BYTES + (int64_t)option(words, own, "mtu_black_hole", 0, 1e6);
    way->nat_timeout_ns = (int64_t)(option(words, own, "nat_timeout_s", 0, 1e6) * SECOND_NS);
    way->queue.limit = (int64_t)option(words, own, "queue", -1e12, 1e12);
    way->queue_schedule = table_option(words, own, "queue-schedule", 2);
    way->queue.discipline = (enum discipline)(int)option(words, own, "aqm", DROPTAIL, FQ_CODEL);
    way->queue.marks = option(words, own, "ecn", 0, 1) > 0;
    way->queue.salt = way->loss_dice = (uint64_t)option(words, own, "seed", 0, 0x1p53);
    way->jitter_dice = mix(way->loss_dice);
    way->reorder_dice = mix(way->jitter_dice);
    if (fcntl(way->in, F_SETFL, O_NONBLOCK) < 0)
        die("the TAP's descriptor");
}

/* Sleeps until a descriptor is readable or a frame is due. */
static void await_work(struct pollfd inputs[3], const struct direction ways[2])
{
    int64_t due = INT64_MAX;
    for (int side = 0; side < 2; side++) {
        const struct direction *way = &ways[side];
        int64_t own = next_due_ns(way);
        due = own < due ? own : due;
        /* In order, nothing that waits can be due before what has left the queue. */
        bool may_overtake = !way->keeps_order || way->reorder > 0;
        if (way->queue.frames && may_overtake && way->busy_until_ns < due)
            due = way->busy_until_ns;
    }
    int64_t now = now_ns();
    int64_t left = due > now ? due - now : 0;
    struct timespec limit = {left / SECOND_NS, left % SECOND_NS};
    if (ppoll(inputs, 3, due == INT64_MAX ? NULL : &limit, NULL) < 0 && errno != EINTR)
        die("ppoll");
}

int main(int argc, char **argv)
{
    static struct direction ways[2] = {{.is_up = true}};
    if (argc < 2) {
        fputs("quiclab-link is started by topologies/link/userspace.py\n", stderr);
        return 2;
    }
    configure(&ways[0], argv + 1);
    configure(&ways[1], argv + 1);
    ways[0].out = ways[1].in;
    ways[1].out = ways[0].in;
    size_t size = 0;
    epoch_ns = shared_option(argv + 1, "clock", 3, &size);
    void *record = shared_option(argv + 1, "record", -1, &size);
    if (record)
        start_record(record, size);
    struct pollfd inputs[3] = {
        {ways[0].in, POLLIN, 0}, {ways[1].in, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    prctl(PR_SET_TIMERSLACK, 1); /* matters where real-time priority is refused */

    for (;;) {
        await_work(inputs, ways);
        for (int side = 0; side < 2; side++)
            if (inputs[side].revents)
                receive(&ways[side]);
        for (int side = 0; side < 2; side++)
            deliver(&ways[side]);
        if (inputs[2].revents) {
            char request = 0;
            if (read(STDIN_FILENO, &request, 1) <= 0)
                return 0;
            if (request == 'n')
                forget_ports();
            print_counters(ways);
        }
    }
}
