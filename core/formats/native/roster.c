#include "formats/native/roster.h"

#include <stdlib.h>

#include "base/sorted.h"
#include "base/task.h"
#include "store/run_folder.h"

struct listed_host {
    uint64_t number;
    struct buffer slots;
    bool is_damaged;
};

struct roll_call {
    int run;
    struct buffer hosts; /* of struct listed_host */
    struct buffer *slots;
};

/* A first log counts too, so that a rank that has lost its state is an error and not a gap. */
static int note_name(const char *name, void *context)
{
    struct roll_call *call = context;
    struct run_file file;
    if (!run_file_parse(name, &file))
        return 0;
    if (file.kind == FILE_RANKS && file.number)
        buffer_append(&call->hosts, &(struct listed_host){.number = file.number},
                      sizeof(struct listed_host));
    else if (file.kind == FILE_STATE || (file.kind == FILE_LOG && file.number == 0))
        buffer_append(call->slots, &SLOT_OF_OLD_RANK(file.rank), sizeof(struct rank_slot));
    return buffer_error(&call->hosts) ?: buffer_error(call->slots);
}

static int note_slot(struct rank_slot slot, void *context)
{
    struct listed_host *host = context;
    if (slot.state == SLOT_DAMAGED)
        host->is_damaged = true;
    else
        buffer_append(&host->slots, &slot, sizeof(slot));
    return 0;
}

static void read_host(size_t index, void *context)
{
    const struct roll_call *call = context;
    struct listed_host *host = BUFFER_ITEMS(&call->hosts, struct listed_host) + index;
    run_folder_each_slot_of(call->run, host->number, note_slot, host);
}

static bool is_own_trace(const struct rank_slot *slot)
{
    return slot->host && !slot->is_provisional && slot->state != SLOT_DAMAGED;
}

/* Of a rank's slots, the one that counts comes first. */
static int compare_slots(const void *left, const void *right)
{
    const struct rank_slot *a = left, *b = right;
    return COMPARE(a->rank, b->rank) ?: COMPARE(is_own_trace(b), is_own_trace(a))
               ?: COMPARE(b->host, a->host) ?: COMPARE(b->unit, a->unit);
}

static void keep_one_for_each_rank(struct buffer *list)
{
    sorted_sort(list, sizeof(struct rank_slot), compare_slots);
    struct rank_slot *slots = BUFFER_ITEMS(list, struct rank_slot);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct rank_slot); i++) {
        struct rank_slot *last = kept ? &slots[kept - 1] : NULL;
        if (!last || last->rank != slots[i].rank)
            slots[kept++] = slots[i];
        else if (is_own_trace(&slots[i]))
            last->state = SLOT_CONTESTED;
        else if (last->state == SLOT_DAMAGED)
            last->has_own_logs |= slots[i].has_own_logs;
    }
    list->size = kept * sizeof(*slots);
}

/* Any rank that no host has may be in a damaged file, and so must not be said never to have run. */
static void add_unaccounted(struct roster *roster, uint64_t damaged, size_t limit, int size)
{
    struct buffer added = {0};
    size_t count = roster_count(roster);
    int end =
        MAX(size, count ? BUFFER_ITEMS(&roster->slots, struct rank_slot)[count - 1].rank + 1 : 1);
    for (int rank = 0; rank < end && BUFFER_COUNT(&added, struct rank_slot) < limit; rank++) {
        const struct rank_slot *slot = roster_find(roster, rank);
        if (!slot || !slot->host)
            buffer_append(&added, &(struct rank_slot){damaged, .rank = rank, .state = SLOT_DAMAGED},
                          sizeof(*slot));
    }
    buffer_append(&roster->slots, added.data, added.size);
    roster->slots.failed |= added.failed;
    buffer_free(&added);
    keep_one_for_each_rank(&roster->slots);
}

int roster_take(struct roster *roster, int run, int size)
{
    struct roll_call call = {.run = run, .slots = &roster->slots};
    int error = file_list(run, note_name, &call);
    roster->hosts = error ? 0 : BUFFER_COUNT(&call.hosts, struct listed_host);
    task_spread(roster->hosts, read_host, &call);

    uint64_t damaged = 0;
    size_t limit = 0;
    for (size_t i = 0; i < roster->hosts; i++) {
        struct listed_host *host = BUFFER_ITEMS(&call.hosts, struct listed_host) + i;
        buffer_append(&roster->slots, host->slots.data, host->slots.size);
        roster->slots.failed |= host->slots.failed;
        buffer_free(&host->slots);
        damaged = host->is_damaged ? MAX(damaged, host->number) : damaged;
        limit += host->is_damaged ? HOST_FILE_ENTRIES : 0;
    }
    buffer_free(&call.hosts);
    keep_one_for_each_rank(&roster->slots);
    if (damaged)
        add_unaccounted(roster, damaged, limit, size);
    for (size_t i = 0; roster->hosts && i < roster_count(roster); i++) {
        const struct rank_slot *slot = BUFFER_ITEMS(&roster->slots, struct rank_slot) + i;
        roster->is_changing |= slot->is_provisional || slot->state != SLOT_ANNOUNCED;
    }
    return error ?: buffer_error(&roster->slots);
}

static int compare_rank(const void *rank, const void *slot)
{
    return COMPARE(*(const int *)rank, ((const struct rank_slot *)slot)->rank);
}

const struct rank_slot *roster_find(const struct roster *roster, int rank)
{
    const struct rank_slot *slots = BUFFER_ITEMS(&roster->slots, struct rank_slot);
    size_t count = roster_count(roster);
    if ((size_t)rank < count && slots[rank].rank == rank)
        return &slots[rank];
    return count ? bsearch(&rank, slots, count, sizeof(*slots), compare_rank) : NULL;
}
