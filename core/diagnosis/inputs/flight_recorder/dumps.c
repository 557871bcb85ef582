#include "diagnosis/inputs/flight_recorder/dumps.h"

#include <inttypes.h>

#include "base/sorted.h"
#include "diagnosis/inputs/runtimes.h"
#include "formats/line.h"
#include "torch_events/flight_entry.h"
#include "torch_events/tensors.h"

#define DEFAULT_GROUP "0"

/* A collective that completed this soon after it was issued was not ended by an abort. */
#define QUICK_COMPLETION SECOND

#define HOW_TO_SEE_MESSAGES \
    ", so a rank that hangs in one looks idle here; run the job under rankfs-run to see them"
#define GLOO_BLIND_SPOT "gloo records no send or recv" HOW_TO_SEE_MESSAGES
#define BATCH_BLIND_SPOT \
    "nccl2 does not record when a batched send or recv ends" HOW_TO_SEE_MESSAGES

/* A group as this rank knows it. */
struct own_group {
    uint64_t key;            /* of its name */
    struct json_span listed; /* its ranks in its own order. Gloo lists none */
    int64_t counter_place;   /* of its counters among the rank's, or -1 */
    int64_t name_number;     /* PyTorch names groups by counting them, unless told to hash; or -1 */
    struct dump_progress progress;
};

/* The reading of one rank's dump. */
struct dump_reading {
    struct dumps *dumps;
    struct job *job;
    struct json_span config;
    struct table groups; /* of struct own_group */
    struct rank_dump dump;
    bool marks_completion; /* as NCCL does, and gloo does not */
    bool ends_in_batch;
    int64_t order;

    /* A batch has several entries with one number, of which the last stands for the collective. */
    struct group *held_group; /* or NULL */
    struct group_callers held;
};

static void fill_group(struct job *job, struct group *group, struct json_span name,
                       struct json_span description, struct json_span listed)
{
    bool is_described = description.size && !json_equals(description, "undefined");
    const char *label = texts_keep_bytes(job->texts, name.data, name.size);
    if (is_described)
        label = texts_format(job->texts, "%s (%s)", label,
                             texts_keep_bytes(job->texts, description.data, description.size));
    group->name = runtime_group_name(job, group->is_default, label);
    group->is_strict = true;

    struct json_span item;
    for (struct json_walk walk = json_walk_array(listed); json_next_element(&walk, &item);)
        if (json_rank(item) >= 0)
            ranks_add(&group->members, json_rank(item));
}

/* Groups made by splitting can share a name, so a group is its name and its members. */
static struct own_group *find_group(struct dump_reading *reading, struct json_span name,
                                    struct json_span description)
{
    bool is_default = json_equals(name, DEFAULT_GROUP) || json_equals(description, "default_pg");
    uint64_t key = is_default ? 1 : table_key(name.data, name.size, 0);
    struct own_group *own = TABLE_ADD(&reading->groups, struct own_group, key);
    if (!own || own->progress.group)
        return own;

    struct json_span config =
        json_find(reading->config, texts_keep_bytes(reading->job->texts, name.data, name.size));
    if (!is_default) {
        own->listed = json_inside(json_find(config, "ranks"));
        struct json_span detail =
            json_rank(json_element(own->listed, 0)) >= 0 ? own->listed : description;
        key = table_key(detail.data, detail.size, key);
    }
    bool is_new;
    struct group *group = job_group(reading->job, key, &is_new);
    if (!group)
        return NULL;
    group->is_default = is_default;
    if (is_new)
        fill_group(reading->job, group, name, description, own->listed);
    if (is_default)
        reading->dumps->default_group = group;
    if (!json_integer(name, &own->name_number))
        own->name_number = -1;
    own->progress = (struct dump_progress){reading->dump.rank, group, .group_place = -1};
    return own;
}

static uint64_t times_key(const struct group *group, uint64_t sequence)
{
    return table_key(&sequence, sizeof(sequence), (uintptr_t)group);
}

struct collective_times dumps_times(const struct dumps *dumps, const struct group *group,
                                    uint64_t sequence)
{
    const struct collective_times *times =
        TABLE_FIND(&dumps->times, struct collective_times, times_key(group, sequence));
    return times ? *times : (struct collective_times){0};
}

static int compare_dumps(const void *left, const void *right)
{
    const struct rank_dump *a = left, *b = right;
    return COMPARE(a->rank, b->rank);
}

const struct rank_dump *dumps_of_rank(const struct dumps *dumps, int rank)
{
    struct rank_dump key = {.rank = rank};
    return BUFFER_ITEMS(&dumps->ranks, struct rank_dump) +
           sorted_find(&dumps->ranks, sizeof(key), &key, compare_dumps);
}

static bool completed_quickly(const struct flight_entry *entry)
{
    return entry->completed && entry->completion > 0 &&
           time_between(entry->created, entry->completion) < QUICK_COMPLETION;
}

/* From the issuing of the entry to the writing of its file. */
static int64_t dump_delay(const struct dump_reading *reading, const struct flight_entry *entry)
{
    return entry->created > 0 ? MAX(reading->dump.written, 0) - entry->created : 0;
}

static void note_times(struct dump_reading *reading, const struct job_operation *operation,
                       const struct flight_entry *entry, bool ended)
{
    struct collective_times *times = TABLE_ADD(&reading->dumps->times, struct collective_times,
                                               times_key(operation->group, operation->sequence));
    if (!times)
        return;
    if (entry->created > 0 && (!times->earliest || entry->created < times->earliest)) {
        times->earliest = entry->created;
        times->timeout = entry->timeout;
    }
    times->may_have_failed |= ended && !completed_quickly(entry);
    times->is_only_retired |= ended && !entry->completed;
    times->dump_delay = MAX(times->dump_delay, dump_delay(reading, entry));
}

static void release_held(struct dump_reading *reading)
{
    struct group_callers *callers =
        reading->held_group
            ? group_add_call(reading->held_group, reading->dump.rank, &reading->held.call)
            : NULL;
    if (callers) {
        callers->balance += reading->held.balance;
        callers->sent += reading->held.sent;
    }
    reading->held_group = NULL;
}

static void hold_call(struct dump_reading *reading, const struct job_operation *operation,
                      const struct flight_entry *entry, bool ended)
{
    if (operation->group != reading->held_group ||
        operation->sequence != reading->held.call.sequence)
        release_held(reading);
    const struct job_call_type *type = operation->type;
    struct texts *texts = reading->job->texts;
    struct json_span input_type = json_inside(json_element(entry->input_types, 0));
    const char *elements = texts_keep_bytes(texts, input_type.data, input_type.size);
    struct group_callers held = {.call = {
                                     .sequence = operation->sequence,
                                     .type = type,
                                     .signature = type->family,
                                     .site = operation->site,
                                     .bytes = -1,
                                     .root = SNAPSHOT_NONE,
                                     .tag = SNAPSHOT_NONE,
                                     .state = ended            ? CALL_ENDED
                                              : entry->started ? CALL_BEGUN
                                                               : CALL_QUEUED,
                                 }};
    /* A backend sees only how many elements there are, so shapes may differ. */
    uint64_t inputs = tensors_elements(entry->input_shapes);
    if (type->has_one_size)
        held.call.signature = texts_format(texts, "%s of %" PRIu64 " %s", type->family, inputs,
                                           *elements ? elements : "elements");
    if (type->shape == SHAPE_PARTNERS && *elements)
        held.call.signature = texts_format(texts, "%s of %s", type->family, elements);
    if (type->shape == SHAPE_PARTNERS && entry->output_shapes.size) {
        held.sent = inputs;
        held.balance = inputs - tensors_elements(entry->output_shapes);
    }
    reading->held = held;
    reading->held_group = operation->group;
}

static void note_progress(struct dump_progress *progress, const struct flight_entry *entry,
                          bool ended)
{
    uint64_t sequence = (uint64_t)entry->sequence;
    progress->first = progress->first ?: sequence;
    if (sequence > progress->last) {
        progress->time_before_last = sequence == progress->last + 1 ? progress->last_time : 0;
        progress->last_time = entry->created;
        progress->last = sequence;
    }
    if (entry->completed &&
        (entry->completion <= 0 || entry->timeout <= 0 ||
         time_between(entry->created, entry->completion) * 2 < (double)entry->timeout))
        progress->last_finished = MAX(progress->last_finished, sequence);
    if (ended)
        progress->last_ended = MAX(progress->last_ended, sequence);
    if (ended && progress->first_pending == sequence)
        progress->first_pending = 0;
    else if (!ended)
        progress->first_pending = progress->first_pending ?: sequence;
}

/*
 * A failure ends all that a group has queued, and the group is of no use after it. So a collective
 * has succeeded if the group is at work again after its end. NCCL retires one that timed out while
 * the rest still wait, so there only a completion counts.
 */
static void note_success(struct dump_progress *progress, const struct job_operation *operation,
                         const struct flight_entry *entry, bool ended)
{
    bool is_at_work = progress->unproven_ending
                          ? entry->completed && entry->created > progress->unproven_ending
                          : !entry->retired && json_starts(entry->call, "gloo:");
    if (progress->unproven && is_at_work)
        progress->last_success = MAX(progress->last_success, progress->unproven);
    if (!ended || operation->type->shape != SHAPE_ALL)
        return;
    if (completed_quickly(entry))
        progress->last_success = MAX(progress->last_success, operation->sequence);
    if (!entry->completed || entry->completion > 0) {
        progress->unproven = operation->sequence;
        progress->unproven_ending = entry->completed ? entry->completion : 0;
    }
}

/* The entries of a batch never end themselves, so they end with the entry that closes it. */
static void end_batch(struct dump_reading *reading, const struct issued *batch, bool of_messages)
{
    struct buffer *pending = &reading->dumps->pending;
    for (size_t count = BUFFER_COUNT(pending, struct issued); count--;) {
        const struct issued *last = BUFFER_ITEMS(pending, struct issued) + count;
        if (last->rank != batch->rank || last->operation.group != batch->operation.group ||
            last->operation.sequence != batch->operation.sequence ||
            last->message_sequence != batch->message_sequence ||
            of_messages != (last->operation.kind != SNAPSHOT_COLLECTIVE))
            break;
        pending->size -= sizeof(*last);
    }
}

static struct job_operation read_operation(struct dump_reading *reading,
                                           const struct own_group *own,
                                           const struct flight_entry *entry)
{
    struct place place;
    flight_entry_place(entry, &place);
    bool is_world_rank = own->progress.group->is_default && entry->peer < RANK_LIMIT;
    int peer = entry->peer < 0 ? -1
               : is_world_rank ? (int)entry->peer
                               : json_rank(json_element(own->listed, entry->peer));
    struct json_span call = entry->call.data ? entry->call : JSON_SPAN("a collective");
    return (struct job_operation){
        .kind = entry->kind == ENTRY_SEND      ? SNAPSHOT_SEND
                : entry->kind == ENTRY_RECEIVE ? SNAPSHOT_RECEIVE
                                               : SNAPSHOT_COLLECTIVE,
        .flags = SNAPSHOT_SYNCHRONOUS,
        .peer = peer < 0 ? SNAPSHOT_UNKNOWN : peer,
        .tag = SNAPSHOT_ANY,
        .type = runtime_call_type(reading->job, call.data, call.size),
        .site = job_site(reading->job, &place),
        .text = "",
        .group = own->progress.group,
        .sequence = (uint64_t)entry->sequence,
    };
}

/* The NCCL backend of PyTorch 2.15 retires a batch's messages as it issues them. */
static bool is_let_go_at_once(const struct flight_entry *entry)
{
    return json_starts(entry->call, "nccl2:") && entry->peer >= 0 && entry->retired &&
           !entry->started;
}

static int take_entry(struct dump_reading *reading, const struct flight_entry *entry)
{
    struct rank_dump *dump = &reading->dump;
    struct own_group *own = find_group(reading, entry->group, entry->group_description);
    if (!own)
        return -ENOMEM;
    own->progress.group_place = entry->group_place;
    dump->is_wrapped |= reading->order == 0 && entry->record > 0;
    dump->first_time = dump->first_time ?: entry->created;
    dump->last_time = MAX(dump->last_time, entry->created);
    reading->marks_completion |= entry->completed;
    own->progress.has_messages |= entry->message_sequence > 0 || entry->peer >= 0;
    bool is_gloo = json_starts(entry->call, "gloo:");
    reading->ends_in_batch = is_let_go_at_once(entry);
    if (is_gloo || reading->ends_in_batch)
        reading->dumps->blind_spot = is_gloo ? GLOO_BLIND_SPOT : BATCH_BLIND_SPOT;
    reading->dumps->lacks_file_times |=
        entry->created <= 0 || dump_delay(reading, entry) < -FILE_TIME_STEP;

    struct issued issued = {dump->rank,
                            ++reading->order,
                            entry->message_sequence,
                            dump_delay(reading, entry),
                            read_operation(reading, own, entry),
                            .is_on_gpu = !is_gloo};
    bool ended = entry->completed || (entry->retired && !reading->marks_completion) ||
                 reading->ends_in_batch;
    if (entry->kind == ENTRY_BATCH) {
        bool of_messages = dump->latest.type && dump->latest.kind != SNAPSHOT_COLLECTIVE;
        if (ended)
            end_batch(reading, &issued, of_messages);
        /* A ring may start with a batch whose entries are gone, and which is of either kind. */
        if (of_messages || !dump->latest.type)
            return 0;
    }
    if (issued.operation.kind == SNAPSHOT_COLLECTIVE) {
        hold_call(reading, &issued.operation, entry, ended);
        note_times(reading, &issued.operation, entry, ended);
        note_progress(&own->progress, entry, ended);
        note_success(&own->progress, &issued.operation, entry, ended);
    }
    dump->has_pending |= !ended && !entry->retired;
    if (!ended)
        buffer_append(&reading->dumps->pending, &issued, sizeof(issued));
    dump->latest = issued.operation;
    return 0;
}

static int take_line(char *text, size_t size, void *context)
{
    struct line line;
    struct flight_entry entry;
    line_parse(&line, (struct json_span){text, size});
    return flight_entry_parse(&entry, line.args) ? take_entry(context, &entry) : 0;
}

static int compare_name_numbers(const void *left, const void *right)
{
    const struct own_group *a = *(struct own_group *const *)left,
                           *b = *(struct own_group *const *)right;
    return COMPARE(a->name_number, b->name_number);
}

/*
 * Counters go by a group's place among the rank's own, which only its entries give. But places and
 * names both rise in the order of making, so if each group has a counter, they pair off in order.
 */
static int find_places(const struct buffer *groups, struct json_span counters)
{
    struct buffer places = {0};
    struct json_member each;
    for (struct json_walk walk = json_walk_object(counters); json_next_member(&walk, &each);)
        buffer_append(&places, &(int){json_rank(each.key)}, sizeof(int));
    sorted_sort(&places, sizeof(int), sorted_by_int);

    struct own_group **all = BUFFER_ITEMS(groups, struct own_group *);
    size_t count = BUFFER_COUNT(groups, struct own_group *);
    bool pair_off = count == BUFFER_COUNT(&places, int);
    for (size_t i = 0; i < count && pair_off; i++)
        pair_off = all[i]->name_number >= 0 &&
                   (all[i]->progress.group_place < 0 ||
                    all[i]->progress.group_place == BUFFER_ITEMS(&places, int)[i]);
    for (size_t i = 0; i < count; i++) {
        const struct dump_progress *progress = &all[i]->progress;
        all[i]->counter_place = progress->group_place >= 0    ? progress->group_place
                                : pair_off                    ? BUFFER_ITEMS(&places, int)[i]
                                : progress->group->is_default ? 0
                                                              : -1;
    }
    int error = buffer_error(&places);
    buffer_free(&places);
    return error;
}

static uint64_t read_counter(struct json_span counters, const char *name)
{
    int64_t count = 0;
    json_integer(json_find(counters, name), &count);
    return (uint64_t)MAX(count, 0);
}

static void add_progress(struct dump_reading *reading, struct own_group *own,
                         struct json_span counters)
{
    struct dump_progress *progress = &own->progress;
    counters =
        json_find(counters, texts_format(reading->job->texts, "%" PRId64, own->counter_place));
    progress->enqueued = read_counter(counters, "last_enqueued_collective");
    progress->completed = read_counter(counters, "last_completed_collective");
    reading->dump.is_wrapped |= progress->enqueued && !reading->order;
    group_join(progress->group, progress->rank, progress->last);
    buffer_append(&reading->dumps->progress, progress, sizeof(*progress));
    if (progress->group->is_default)
        reading->dump.in_default = *progress;
}

/* A rank is a member of the groups that it lists, also of those that it has not used. */
static int join_groups(struct dump_reading *reading, struct json_span counters)
{
    struct json_member each;
    bool failed = !find_group(reading, JSON_SPAN(DEFAULT_GROUP), (struct json_span){0});
    for (struct json_walk walk = json_walk_object(reading->config); json_next_member(&walk, &each);)
        if (each.key.size)
            failed |= !find_group(reading, each.key, json_inside(json_find(each.value, "desc")));

    struct buffer groups = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&reading->groups.slots, struct own_group); i++) {
        struct own_group *own = &BUFFER_ITEMS(&reading->groups.slots, struct own_group)[i];
        if (own->progress.group)
            buffer_append(&groups, &own, sizeof(struct own_group *));
    }
    sorted_sort(&groups, sizeof(struct own_group *), compare_name_numbers);
    failed |= find_places(&groups, counters) || groups.failed;
    for (size_t i = 0; i < BUFFER_COUNT(&groups, struct own_group *); i++)
        add_progress(reading, BUFFER_ITEMS(&groups, struct own_group *)[i], counters);
    buffer_free(&groups);
    return failed ? -ENOMEM : 0;
}

int dumps_add(struct dumps *dumps, struct run *run, int rank)
{
    struct dump_reading reading = {.dumps = dumps, .job = dumps->job, .dump.rank = rank};
    struct buffer text = {0};
    struct stream *lines = NULL;
    int error = run_header(run, rank, &text) ?: run_lines(run, rank, RANK_CURRENT, &lines);
    struct json_span header = json_in_buffer(&text);
    reading.config = json_find(header, "pg_config");
    struct stream_extent extent = {0};
    error = error ?: stream_measure(lines, &extent);
    /* Lustre and tar keep only whole seconds. */
    reading.dump.written =
        extent.modified % SECOND ? extent.modified : extent.modified + SECOND - 1;
    if (!error)
        error = stream_each_line(lines, take_line, &reading);
    release_held(&reading);
    error = error ?: join_groups(&reading, json_find(header, "pg_status"));
    dumps->ends_in_batch |= reading.ends_in_batch;
    buffer_append(&dumps->ranks, &reading.dump, sizeof(reading.dump));

    stream_release(lines);
    buffer_free(&text);
    table_free(&reading.groups);
    bool failed = dumps->ranks.failed || dumps->progress.failed || dumps->pending.failed ||
                  dumps->times.slots.failed;
    return error ?: failed ? -ENOMEM : 0;
}

void dumps_free(struct dumps *dumps)
{
    buffer_free(&dumps->ranks);
    buffer_free(&dumps->progress);
    buffer_free(&dumps->pending);
    table_free(&dumps->times);
    ranks_free(&dumps->early);
}
