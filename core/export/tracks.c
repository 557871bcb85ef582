#include "export/tracks.h"

/* Linux gives no thread an id this high. */
#define FIRST_INVENTED 10000000

struct thread_track {
    uint64_t key;
    int64_t number;
};

struct lane {
    int64_t thread;
    int64_t number;
    int64_t free_from;
};

static const struct track no_memory = {.number = -1};

static int64_t choose_number(struct tracks *tracks, struct json_span tid)
{
    int64_t number = 0;
    if ((!tid.size || json_integer(tid, &number)) && number >= 0 && number < FIRST_INVENTED) {
        uint64_t key = table_key(&number, sizeof(number), 0);
        if (!TABLE_FIND(&tracks->taken, uint64_t, key))
            return TABLE_ADD(&tracks->taken, uint64_t, key) ? number : no_memory.number;
    }
    return FIRST_INVENTED + tracks->invented++;
}

struct track tracks_of_line(struct tracks *tracks, const struct line *line)
{
    uint64_t process = table_key(line->pid.data, line->pid.size, 0);
    uint64_t key = table_key(line->tid.data, line->tid.size, process);
    struct thread_track *thread = TABLE_FIND(&tracks->threads, struct thread_track, key);
    if (thread)
        return (struct track){.number = thread->number};

    thread = TABLE_ADD(&tracks->threads, struct thread_track, key);
    if (!thread)
        return no_memory;
    thread->number = choose_number(tracks, line->tid);
    return (struct track){.number = thread->number, .is_new = true};
}

struct track tracks_book_lane(struct tracks *tracks, int64_t thread, int first, int64_t start,
                              int64_t end)
{
    int index = first;
    for (size_t i = 0; i < BUFFER_COUNT(&tracks->lanes, struct lane); i++) {
        struct lane *lane = BUFFER_ITEMS(&tracks->lanes, struct lane) + i;
        if (lane->thread == thread && lane->free_from <= start) {
            lane->free_from = end;
            return (struct track){.number = lane->number, .lane = index};
        }
        index += lane->thread == thread;
    }
    struct lane lane = {thread, index ? FIRST_INVENTED + tracks->invented++ : thread, end};
    buffer_append(&tracks->lanes, &lane, sizeof(lane));
    return tracks->lanes.failed ? no_memory : (struct track){lane.number, index, index > 0};
}

int tracks_copy(struct tracks *copy, const struct tracks *tracks)
{
    table_copy(&copy->threads, &tracks->threads);
    table_copy(&copy->taken, &tracks->taken);
    buffer_append(&copy->lanes, tracks->lanes.data, tracks->lanes.size);
    copy->invented = tracks->invented;
    bool failed = copy->threads.slots.failed || copy->taken.slots.failed;
    return failed ? -ENOMEM : buffer_error(&copy->lanes);
}

void tracks_free(struct tracks *tracks)
{
    table_free(&tracks->threads);
    table_free(&tracks->taken);
    buffer_free(&tracks->lanes);
    tracks->invented = 0;
}

size_t tracks_weight(const struct tracks *tracks)
{
    return tracks->threads.slots.size + tracks->taken.slots.size + tracks->lanes.size;
}
