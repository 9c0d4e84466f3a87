/* A shaped link between two TAP devices: loss, then the queue, then serialisation, then delay.
 *
 *   quiclab-link UP... DOWN...
 *
 * Each direction is six numbers: the descriptor that its frames come from, bit/s (0: unlimited),
 * delay in ns, loss as a fraction, the queue's limit in bytes or, if negative, in frames, and a
 * seed. Frames leave through the other direction's descriptor.
 *
 * Each byte on standard input is answered with the counters, as one line of JSON. The end of
 * standard input ends the program. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    SETTINGS = 6,
    MAX_FRAME = 65536,
    /* Reading stops after this many frames, so that a flood can't hold back those that are due. */
    READ_BATCH = 32,
    LATE_NS = 1000000,
    SECOND_NS = 1000000000,
    MAX_HELD_BYTES = 1 << 30,
};

struct frame {
    struct frame *next;
    int64_t start_ns; /* when it leaves the queue for the wire */
    int64_t due_ns;   /* when it reaches the other end */
    size_t length;
    unsigned char data[];
};

struct direction {
    int in, out;
    double rate_bps, loss;
    int64_t delay_ns, queue_limit;
    uint64_t random;

    /* One list holds the frames on the wire, then from `waiting` on those in the queue. */
    struct frame *first, *last, *waiting;
    int64_t held_bytes, queued_bytes, queued_frames;
    int64_t busy_until_ns;
    double fraction_ns; /* carried over, or rounding would raise the rate of fast links */

    uint64_t sent, sent_bytes, lost, dropped, late, stray;
};

static void die(const char *what)
{
    perror(what);
    exit(1);
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* SplitMix64, scaled to [0, 1). */
static double next_random(uint64_t *state)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return (double)((mixed ^ (mixed >> 31)) >> 11) * 0x1p-53;
}

static void drain_queue(struct direction *way, int64_t now)
{
    for (; way->waiting && way->waiting->start_ns <= now; way->waiting = way->waiting->next) {
        way->queued_bytes -= (int64_t)way->waiting->length;
        way->queued_frames--;
    }
}

static bool queue_is_full(const struct direction *way, size_t length)
{
    if (way->queue_limit < 0)
        return way->queued_frames >= -way->queue_limit;
    return way->queued_bytes + (int64_t)length > way->queue_limit;
}

static void admit(struct direction *way, const unsigned char *data, size_t length, int64_t now)
{
    if (next_random(&way->random) < way->loss) {
        way->lost++;
        return;
    }
    drain_queue(way, now);
    if (way->busy_until_ns > now && queue_is_full(way, length)) {
        way->dropped++;
        return;
    }
    struct frame *frame = way->held_bytes < MAX_HELD_BYTES ? malloc(sizeof *frame + length) : NULL;
    if (!frame) {
        way->stray++;
        return;
    }
    frame->next = NULL;
    frame->length = length;
    memcpy(frame->data, data, length);

    frame->start_ns = way->busy_until_ns > now ? way->busy_until_ns : now;
    double wire_ns = way->fraction_ns;
    if (way->rate_bps > 0)
        wire_ns += (double)length * 8 * SECOND_NS / way->rate_bps;
    way->busy_until_ns = frame->start_ns + (int64_t)wire_ns;
    way->fraction_ns = wire_ns - (double)(int64_t)wire_ns;
    frame->due_ns = way->busy_until_ns + way->delay_ns;

    if (way->last)
        way->last->next = frame;
    else
        way->first = frame;
    way->last = frame;
    if (!way->waiting)
        way->waiting = frame;
    way->held_bytes += (int64_t)length;
    way->queued_bytes += (int64_t)length;
    way->queued_frames++;
}

static void receive(struct direction *way)
{
    static unsigned char data[MAX_FRAME];
    for (int count = 0; count < READ_BATCH; count++) {
        ssize_t length = read(way->in, data, sizeof data);
        if (length < 0 && errno == EAGAIN)
            return;
        if (length <= 0)
            die("reading a frame");
        admit(way, data, (size_t)length, now_ns());
    }
}

static void release_first(struct direction *way)
{
    struct frame *frame = way->first;
    way->first = frame->next;
    if (!way->first)
        way->last = NULL;
    way->held_bytes -= (int64_t)frame->length;
    free(frame);
}

static void deliver(struct direction *way)
{
    for (int64_t now = now_ns(); way->first && way->first->due_ns <= now; now = now_ns()) {
        const struct frame *frame = way->first;
        drain_queue(way, now);
        if (write(way->out, frame->data, frame->length) >= 0) {
            way->sent++;
            way->sent_bytes += frame->length;
            way->late += now - frame->due_ns > LATE_NS;
        } else if (errno != EIO) { /* EIO: the interface is down, as after a handover */
            way->stray++;
        }
        release_first(way);
    }
}

static void print_counters(const struct direction ways[2])
{
    for (int side = 0; side < 2; side++) {
        const struct direction *way = &ways[side];
        printf("%s{\"sent\":%" PRIu64 ",\"sent_bytes\":%" PRIu64 ",\"lost\":%" PRIu64
               ",\"dropped\":%" PRIu64 ",\"late\":%" PRIu64 ",\"stray\":%" PRIu64 "}",
               side ? "," : "[", way->sent, way->sent_bytes, way->lost, way->dropped, way->late,
               way->stray);
    }
    if (puts("]") < 0 || fflush(stdout) != 0)
        die("writing the counters");
}

static double number(const char *text, double least, double most)
{
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || *end || isnan(value) || value < least || value > most) {
        fprintf(stderr, "'%s' is not a number from %g to %g\n", text, least, most);
        exit(2);
    }
    return value;
}

static struct direction configure(char **words)
{
    struct direction way = {
        .in = (int)number(words[0], 3, 1e6),
        .rate_bps = number(words[1], 0, 1e12),
        .delay_ns = (int64_t)number(words[2], 0, 1e12),
        .loss = number(words[3], 0, 1),
        .queue_limit = (int64_t)number(words[4], -1e12, 1e12),
        .random = (uint64_t)number(words[5], 0, 0x1p53),
    };
    if (fcntl(way.in, F_SETFL, O_NONBLOCK) < 0)
        die("the TAP's descriptor");
    return way;
}

/* Sleeps until a descriptor is readable or a frame is due. */
static void await_work(struct pollfd inputs[3], const struct direction ways[2])
{
    int64_t due = INT64_MAX;
    for (int side = 0; side < 2; side++)
        if (ways[side].first && ways[side].first->due_ns < due)
            due = ways[side].first->due_ns;
    int64_t now = now_ns();
    int64_t left = due > now ? due - now : 0;
    struct timespec limit = {left / SECOND_NS, left % SECOND_NS};
    if (ppoll(inputs, 3, due == INT64_MAX ? NULL : &limit, NULL) < 0 && errno != EINTR)
        die("ppoll");
}

int main(int argc, char **argv)
{
    if (argc != 1 + 2 * SETTINGS) {
        fputs("usage: quiclab-link (FD BIT/S DELAY_NS LOSS QUEUE SEED) twice\n", stderr);
        return 2;
    }
    struct direction ways[2] = {configure(argv + 1), configure(argv + 1 + SETTINGS)};
    ways[0].out = ways[1].in;
    ways[1].out = ways[0].in;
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
                break;
            print_counters(ways);
        }
    }
    for (int side = 0; side < 2; side++)
        while (ways[side].first)
            release_first(&ways[side]);
    return 0;
}
