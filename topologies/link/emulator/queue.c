/* Drop-tail, CoDel (RFC 8289) and FQ-CoDel (RFC 8290). The first two use one flow. */
#include "link.h"
#include <math.h>

enum { TARGET_NS = 5000000, INTERVAL_NS = 100000000, DROP_BATCH = 64 };

static struct frame *take(struct queue *queue, struct flow *flow)
{
    struct frame *frame = flow->first;
    if (frame) {
        flow->first = frame->next;
        flow->bytes -= frame->length;
        queue->bytes -= frame->length;
        queue->frames--;
    }
    return frame;
}

static void drop(struct queue *queue, struct frame *frame, enum fate fate, int64_t at_ns)
{
    queue->dropped++;
    finish(frame, fate, at_ns);
}

static void append(struct flow_list *list, struct flow *flow)
{
    flow->next = NULL;
    if (list->first)
        list->last->next = flow;
    else
        list->first = flow;
    list->last = flow;
}

static bool overflows(const struct queue *queue, int64_t frames, int64_t bytes)
{
    return queue->limit < 0 ? frames > -queue->limit : bytes > queue->limit;
}

void enqueue(struct queue *queue, struct frame *frame, bool is_idle)
{
    int64_t now_ns = frame->at_ns;
    bool is_fair = queue->discipline == FQ_CODEL;
    if (!is_idle && !is_fair && overflows(queue, queue->frames + 1, queue->bytes + frame->length)) {
        drop(queue, frame, QUEUE, now_ns);
        return;
    }
    struct flow *flow = &queue->flows[is_fair ? flow_hash(frame, queue->salt) % FLOWS : 0];
    frame->next = NULL;
    if (flow->first)
        flow->last->next = frame;
    else
        flow->first = frame;
    flow->last = frame;
    flow->bytes += frame->length;
    queue->bytes += frame->length;
    queue->frames++;
    if (is_fair && !flow->is_listed) {
        flow->is_listed = true;
        flow->deficit = FULL_FRAME;
        append(&queue->fresh, flow);
    }
    while (!is_idle && overflows(queue, queue->frames, queue->bytes)) {
        struct flow *fattest = flow;
        for (struct flow *each = queue->flows; each < queue->flows + FLOWS; each++)
            if (each->bytes > fattest->bytes)
                fattest = each;
        /* As Linux does: half of that flow's bytes, in at most a batch of frames. */
        int64_t left_bytes = fattest->bytes - fattest->bytes / 2;
        int count = 0;
        do
            drop(queue, take(queue, fattest), QUEUE, now_ns);
        while (++count < DROP_BATCH && fattest->bytes > left_bytes);
    }
}

/* Whether frames have waited longer than the target for a whole interval. */
static bool is_standing(const struct queue *queue, struct flow *flow, const struct frame *frame,
                        int64_t now_ns)
{
    if (!frame || now_ns - frame->at_ns < TARGET_NS || queue->bytes <= FULL_FRAME) {
        flow->above_until_ns = 0;
        return false;
    }
    if (!flow->above_until_ns)
        flow->above_until_ns = now_ns + INTERVAL_NS;
    return now_ns >= flow->above_until_ns;
}

static struct frame *codel(struct queue *queue, struct flow *flow, int64_t now_ns)
{
    for (;;) {
        struct frame *frame = take(queue, flow);
        if (!is_standing(queue, flow, frame, now_ns)) {
            flow->is_dropping = false;
            return frame;
        }
        if (!flow->is_dropping) {
            /* Soon after the last episode, the rate that ended it is the best guess. */
            uint32_t recent = flow->drops - flow->drops_before;
            bool is_soon = now_ns - flow->drop_at_ns < 16 * (int64_t)INTERVAL_NS;
            flow->drops = flow->drops_before = recent > 1 && is_soon ? recent : 1;
            flow->drop_at_ns = now_ns;
            flow->is_dropping = true;
        } else if (now_ns >= flow->drop_at_ns) {
            flow->drops++;
        } else {
            return frame;
        }
        flow->drop_at_ns += (int64_t)(INTERVAL_NS / sqrt(flow->drops));
        if (queue->marks && mark_congestion(frame)) {
            queue->marked++;
            frame->entry->is_marked = true;
            return frame;
        }
        drop(queue, frame, AQM, now_ns);
    }
}

static struct frame *fair_codel(struct queue *queue, int64_t now_ns)
{
    while (queue->fresh.first || queue->old.first) {
        struct flow_list *list = queue->fresh.first ? &queue->fresh : &queue->old;
        struct flow *flow = list->first;
        struct frame *frame = flow->deficit > 0 ? codel(queue, flow, now_ns) : NULL;
        if (frame) {
            flow->deficit -= frame->length;
            return frame;
        }
        list->first = flow->next;
        /* An empty new flow goes round once more, or it could starve the old ones. */
        flow->is_listed = flow->deficit <= 0 || list == &queue->fresh;
        if (flow->deficit <= 0)
            flow->deficit += FULL_FRAME;
        if (flow->is_listed)
            append(&queue->old, flow);
    }
    return NULL;
}

struct frame *dequeue(struct queue *queue, int64_t now_ns)
{
    if (queue->discipline == FQ_CODEL)
        return fair_codel(queue, now_ns);
    if (queue->discipline == CODEL)
        return codel(queue, queue->flows, now_ns);
    return take(queue, queue->flows);
}
