/* The packet record, in a mapped file. quiclab/record.py describes it. */
#include "link.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { AHEAD_BYTES = 1 << 16 };

static struct record *record;
static size_t room_bytes, ready_bytes;

struct frame *new_frame(int64_t length)
{
    struct frame *frame = malloc(sizeof *frame + (size_t)length);
    if (frame)
        *frame = (struct frame){.length = length};
    else
        die("a frame's memory");
    return frame;
}

void start_record(void *mapping, size_t bytes)
{
    record = mapping;
    room_bytes = bytes - sizeof *record;
}

/* A frame that the record has no room for gets an entry that nobody reads. */
void record_arrival(struct frame *frame, bool is_down)
{
    static struct entry unread;
    size_t length = (size_t)frame->length, size = sizeof(struct entry) + (length + 7) / 8 * 8;
    frame->entry = &unread;
    if (!record)
        return;
    if (record->is_cut || record->bytes + size > room_bytes) {
        record->is_cut = true;
        return;
    }
    if (record->bytes + size > ready_bytes) { /* a fault for each page would cost twice as much */
        madvise((char *)record + ready_bytes, AHEAD_BYTES, MADV_POPULATE_WRITE);
        ready_bytes += AHEAD_BYTES;
    }
    frame->entry = (void *)((char *)(record + 1) + record->bytes);
    *frame->entry =
        (struct entry){.entered_ns = frame->at_ns, .length = (uint32_t)length, .is_down = is_down};
    memcpy(frame->entry + 1, frame->data, length);
    record->bytes += size;
}

void finish(struct frame *frame, enum fate fate, int64_t at_ns)
{
    frame->entry->left_ns = at_ns;
    frame->entry->fate = (uint8_t)fate;
    free(frame);
}
