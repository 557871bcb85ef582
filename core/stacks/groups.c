#include "stacks/groups.h"

#include <stdio.h>

#include "base/sorted.h"
#include "base/table.h"
#include "base/text.h"
#include "formats/native/pass.h"
#include "stacks/text.h"

/* Stacks count as new for so long, which is more than the time between two heartbeats. */
#define NEW_AGE (3 * SECOND)

/* Leads from what ranks have in common to their group, or to their absence. */
struct index_entry {
    uint64_t key;
    size_t number; /* from 1 */
    uint64_t doings;
};

static const char no_files[] = "there is no trace";

struct likeness {
    uint64_t places, doings;
};

static uint64_t text_key(const struct snapshot *stacks, uint32_t text, uint64_t seed)
{
    const char *bytes = snapshot_text(stacks, text);
    return table_key(bytes, strlen(bytes), seed);
}

static uint64_t frame_key(const struct snapshot *stacks, const struct stack_frame *frame,
                          uint64_t seed)
{
    uint64_t key = text_key(stacks, frame->function, seed + frame->line);
    if (frame->line)
        return text_key(stacks, frame->file, key);
    /* A thread that runs is at another instruction at every look. */
    return text_key(stacks, frame->object, key + (frame->flags & FRAME_EXACT ? 0 : frame->offset));
}

/* Threads count in any order. */
static struct likeness likeness_of(const struct snapshot *stacks)
{
    struct likeness likeness = {.places = 1};
    const struct stack *thread;
    for (uint32_t row = 1; (thread = stacks_thread(stacks, row)); row++) {
        if (rank_stacks_is_idle(stacks, thread))
            continue;
        struct steady_part steady = rank_stacks_steady_part(stacks, thread);
        bool state_flickers = steady.in_mpi && thread->state <= STACK_BLOCKED;
        uint64_t key = state_flickers ? 0 : thread->state;
        const struct stack_frame *frame;
        for (uint32_t depth = steady.depth; (frame = stacks_frame(stacks, thread, depth)); depth++)
            if (frame->owner != CODE_INTERPRETER && frame->owner != CODE_RANKFS)
                key = frame_key(stacks, frame, key);
        likeness.places += key;
        likeness.doings += steady.in_mpi ? 0 : text_key(stacks, thread->doing, 0);
    }
    return likeness;
}

static int add_absence(struct stack_groups *groups, struct table *index, struct rank_range ranks,
                       const char *why)
{
    struct index_entry *entry =
        TABLE_ADD(index, struct index_entry, table_key(why, strlen(why), 0));
    if (!entry || !buffer_reserve(&groups->without, sizeof(struct stack_absence)))
        return -ENOMEM;
    if (!entry->number) {
        struct stack_absence absence = {.has_files = why != no_files};
        snprintf(absence.why, sizeof(absence.why), "%s", why);
        buffer_append(&groups->without, &absence, sizeof(absence));
        entry->number = BUFFER_COUNT(&groups->without, struct stack_absence);
    }
    ranks_add_range(&BUFFER_ITEMS(&groups->without, struct stack_absence)[entry->number - 1].ranks,
                    ranks);
    return 0;
}

/* Both times are from the rank's own host. Only the three fields on age are set. */
static struct stack_group measure_age(const struct observation *seen, const struct snapshot *stacks)
{
    int64_t taken = stacks_capture(stacks)->time;
    int64_t age = taken > 0 && seen->heartbeat.time > taken ? seen->heartbeat.time - taken : 0;
    int64_t unmoved = seen->heartbeat.since_call > 0 ? seen->heartbeat.since_call
                                                     : seen->heartbeat.since_progress;
    return (struct stack_group){
        .age = age,
        .ended = !rank_state_is_beating(seen->state),
        .moved_on = age >= NEW_AGE && age > unmoved,
    };
}

/* The first rank of a group gives it its stacks. */
static int add_to_group(struct stack_groups *groups, struct table *index, struct rank_look *look)
{
    struct snapshot *stacks = &look->stacks;
    struct likeness likeness = likeness_of(stacks);
    struct stack_group own = measure_age(&look->seen, stacks);
    struct index_entry *entry =
        TABLE_ADD(index, struct index_entry, (likeness.places + own.moved_on) ?: 1);
    if (!entry || !buffer_reserve(&groups->groups, sizeof(struct stack_group)))
        return -ENOMEM;
    if (!entry->number) {
        own.stacks = *stacks;
        buffer_append(&groups->groups, &own, sizeof(own));
        *stacks = (struct snapshot){0};
        entry->number = BUFFER_COUNT(&groups->groups, struct stack_group);
        entry->doings = likeness.doings;
    }
    struct stack_group *group =
        &BUFFER_ITEMS(&groups->groups, struct stack_group)[entry->number - 1];
    ranks_add(&group->ranks, look->rank);
    if (own.age > group->age) {
        group->age = own.age;
        group->ended = own.ended;
    }
    group->doings_differ |= likeness.doings != entry->doings;
    return 0;
}

static const char *explain_error(int error)
{
    switch (error) {
    case -ENOENT:
        return "none were taken: rankfs-run takes them at a stall, a crash or a write to "
               "control/dump";
    case -EPROTONOSUPPORT:
        return "the stacks file is of a later format than this rankfs reads";
    case -EBADMSG:
    case -EAGAIN:
        return "the stacks file is damaged";
    default:
        return strerror(-error);
    }
}

static int add_rank(struct stack_groups *groups, struct table *index, struct rank_look *look)
{
    struct rank_range alone = {look->rank, look->rank};
    const struct snapshot *stacks = &look->stacks;
    if (look->error == -ENOMEM)
        return look->error;
    if (look->error)
        return add_absence(groups, index, alone, explain_error(look->error));
    if (!stacks_thread(stacks, 1))
        return add_absence(groups, index, alone,
                           snapshot_text(stacks, stacks_capture(stacks)->missing));
    return add_to_group(groups, index, look);
}

/* Both kinds of item begin with their ranks, which were added in order. */
static int compare_sizes(const void *left, const void *right)
{
    struct ranks *a = (struct ranks *)left, *b = (struct ranks *)right;
    return COMPARE(ranks_count(a), ranks_count(b)) ?: COMPARE(ranks_lowest(a), ranks_lowest(b));
}

int stack_groups_take(struct stack_groups *groups, struct run *run)
{
    *groups = (struct stack_groups){0};
    if (!run)
        return 0;
    struct buffer list = {0};
    struct table index = {0};
    int size = run_ranks(run, &list);
    int error = MIN(size, 0), next = 0;
    struct rank_pass pass = rank_pass_begin(run, &list, LOOK_AT_STACKS);
    for (struct rank_look *look; !error && (look = rank_pass_next(&pass));) {
        int rank = look->rank;
        if (rank > next)
            error = add_absence(groups, &index, (struct rank_range){next, rank - 1}, no_files);
        if (!error && run->format != FORMAT_RANKFS)
            error = add_absence(groups, &index, (struct rank_range){rank, rank},
                                "another tool wrote this run, and only rankfs-run takes stacks");
        else if (!error)
            error = add_rank(groups, &index, look);
        next = rank + 1;
    }
    error = rank_pass_end(&pass) ?: error;
    if (!error && size > next)
        error = add_absence(groups, &index, (struct rank_range){next, size - 1}, no_files);
    sorted_sort(&groups->groups, sizeof(struct stack_group), compare_sizes);
    sorted_sort(&groups->without, sizeof(struct stack_absence), compare_sizes);
    table_free(&index);
    buffer_free(&list);
    return error;
}

void stack_groups_free(struct stack_groups *groups)
{
    for (size_t i = 0; i < BUFFER_COUNT(&groups->groups, struct stack_group); i++) {
        ranks_free(&BUFFER_ITEMS(&groups->groups, struct stack_group)[i].ranks);
        snapshot_free(&BUFFER_ITEMS(&groups->groups, struct stack_group)[i].stacks);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&groups->without, struct stack_absence); i++)
        ranks_free(&BUFFER_ITEMS(&groups->without, struct stack_absence)[i].ranks);
    buffer_free(&groups->groups);
    buffer_free(&groups->without);
}

void stack_group_put_occasion(struct buffer *out, const struct stack_group *group)
{
    static const char *const causes[] = {
        [0] = "for an unknown reason",
        [STACKS_STALL] = "at a stall",
        [STACKS_NO_CALL] = "after no call for the timeout",
        [STACKS_REQUEST] = "on request",
        [STACKS_CRASH] = "at a crash",
        [STACKS_CHILD_CRASH] = "at the crash of a child process",
    };
    uint32_t cause = stacks_capture(&group->stacks)->cause;
    buffer_puts(out, causes[cause < COUNT_OF(causes) ? cause : 0]);
    if (group->age >= NEW_AGE)
        buffer_printf(out, ", %s %s", duration_text(group->age).text,
                      group->ended ? "before the trace ends" : "ago");
    buffer_puts(out, group->moved_on ? ", and out of date" : "");
}

void stack_group_put_text(struct buffer *out, const struct stack_group *group)
{
    stacks_put_text(out, &group->stacks, group->doings_differ);
}
