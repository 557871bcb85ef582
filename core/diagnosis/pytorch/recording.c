#include "diagnosis/pytorch/recording.h"

#include "formats/line.h"

#define DEFAULT_GROUP "0"
#define TEXT_LIMIT 200

enum place_kind {
    PLACE_OF_TEXT,
    PLACE_OF_GROUP,
};

struct slot {
    uint64_t key;
    uint32_t place; /* plus one */
};

struct collective {
    uint64_t key;
    text_id signature;
    bool disputed;
};

/* The reading of one rank's dump. */
struct reading {
    struct recording *recording;
    int rank;
    bool marks_completion; /* as NCCL does, and gloo does not */
    bool has_entries;
    struct operation latest;

    /* A batch has several entries with one number, so a signature waits for the next entry. */
    struct operation held;
    text_id held_signature;

    struct buffer scratch;
};

const char *recording_text(const struct recording *recording, text_id text)
{
    return text ? recording->texts.data + text - 1 : "";
}

struct group *recording_group(const struct recording *recording, size_t index)
{
    return BUFFER_ITEMS(&recording->groups, struct group) + index;
}

static text_id keep_text(struct recording *recording, struct json_span text)
{
    text.size = MIN(text.size, TEXT_LIMIT);
    uint64_t key = table_key(text.data, text.size, PLACE_OF_TEXT);
    struct slot *known = text.size ? TABLE_ADD(&recording->places, struct slot, key) : NULL;
    if (known && !known->place) {
        size_t start = recording->texts.size;
        json_put(&recording->texts, text);
        buffer_putc(&recording->texts, '\0');
        known->place = recording->texts.failed ? 0 : (uint32_t)start + 1;
    }
    return known ? known->place : 0;
}

static text_id keep_part(struct reading *reading, const struct entry *entry,
                         void (*put)(struct buffer *out, const struct entry *entry))
{
    reading->scratch.size = 0;
    put(&reading->scratch, entry);
    return keep_text(reading->recording, json_in_buffer(&reading->scratch));
}

/* Gives the group's index, or -ENOMEM. */
static ssize_t find_group(struct recording *recording, struct json_span name,
                          struct json_span description)
{
    uint64_t key = table_key(name.data, name.size, PLACE_OF_GROUP);
    struct slot *known = TABLE_ADD(&recording->places, struct slot, key);
    if (!known || known->place)
        return known ? (ssize_t)known->place - 1 : -ENOMEM;
    size_t index = BUFFER_COUNT(&recording->groups, struct group);
    known->place = (uint32_t)index + 1;

    struct group group = {.is_default = json_equals(name, DEFAULT_GROUP) ||
                                        json_equals(description, "default_pg")};
    struct buffer label = {0};
    buffer_puts(&label, group.is_default ? "the default group" : "group ");
    if (!group.is_default)
        json_put(&label, name);
    if (!group.is_default && description.size && !json_equals(description, "undefined"))
        buffer_printf(&label, " (%.*s)", (int)description.size, description.data);
    group.label = keep_text(recording, json_in_buffer(&label));
    buffer_free(&label);
    buffer_append(&recording->groups, &group, sizeof(group));
    return recording->groups.failed ? -ENOMEM : (ssize_t)index;
}

/* Ranks are read one after another, so this rank's record is the group's last. */
static struct member *find_member(struct group *group, int rank)
{
    size_t count = BUFFER_COUNT(&group->members, struct member);
    if (!count || BUFFER_ITEMS(&group->members, struct member)[count - 1].rank != rank) {
        buffer_append(&group->members, &(struct member){.rank = rank, .group_place = -1},
                      sizeof(struct member));
        count++;
    }
    return group->members.failed ? NULL : BUFFER_ITEMS(&group->members, struct member) + count - 1;
}

static int read_groups(struct recording *recording, struct json_span config)
{
    struct json_member each;
    for (struct json_walk walk = json_walk_object(config); json_next_member(&walk, &each);) {
        ssize_t index = find_group(recording, each.key, json_inside(json_find(each.value, "desc")));
        if (index < 0)
            return (int)index;
        struct buffer *listed = &recording_group(recording, (size_t)index)->listed;
        struct json_span item;
        int64_t rank;
        if (listed->size)
            continue;
        for (struct json_walk list = json_walk_array(json_inside(json_find(each.value, "ranks")));
             json_next_element(&list, &item);)
            if (json_integer(item, &rank) && rank >= 0 && rank < RANK_LIMIT)
                buffer_append(listed, &(int){(int)rank}, sizeof(int));
    }
    return 0;
}

static uint64_t collective_key(size_t group, int64_t sequence)
{
    return table_key(&sequence, sizeof(sequence), group);
}

text_id recording_signature(const struct recording *recording, size_t group, int64_t sequence,
                            bool *disputed)
{
    const struct collective *collective =
        TABLE_FIND(&recording->collectives, struct collective, collective_key(group, sequence));
    *disputed = collective && collective->disputed;
    return collective ? collective->signature : 0;
}

static void compare_held(struct reading *reading)
{
    struct recording *recording = reading->recording;
    const struct operation *held = &reading->held;
    text_id signature = reading->held_signature;
    reading->held_signature = 0;
    if (!signature)
        return;
    struct collective *collective = TABLE_ADD(&recording->collectives, struct collective,
                                              collective_key(held->group, held->sequence));
    if (collective && !collective->signature)
        collective->signature = signature;
    if (!collective || collective->signature == signature)
        return;
    collective->disputed = true;
    struct member *member = find_member(recording_group(recording, held->group), reading->rank);
    if (member && !member->odd) {
        member->odd = held->sequence;
        member->odd_signature = signature;
    }
}

static void note_collective(struct reading *reading, struct member *member,
                            const struct operation *operation, const struct entry *entry)
{
    if (operation->group != reading->held.group || operation->sequence != reading->held.sequence)
        compare_held(reading);
    reading->held = *operation;
    reading->held_signature = keep_part(reading, entry, entry_put_signature);

    member->first = member->first ? member->first : operation->sequence;
    member->last = MAX(member->last, operation->sequence);
    if (entry->started)
        member->last_started = MAX(member->last_started, operation->sequence);
    if (operation->ended)
        member->last_ended = MAX(member->last_ended, operation->sequence);
}

/* Returns true if `batch` closes messages. Their own entries never end, so they end with it. */
static bool close_batch(struct reading *reading, const struct operation *batch)
{
    struct buffer *pending = &reading->recording->pending;
    bool of_messages = reading->has_entries && reading->latest.kind != ENTRY_COLLECTIVE;
    for (size_t count = BUFFER_COUNT(pending, struct operation); count--;) {
        const struct operation *last = BUFFER_ITEMS(pending, struct operation) + count;
        if (last->rank != batch->rank || last->group != batch->group ||
            last->sequence != batch->sequence ||
            last->message_sequence != batch->message_sequence ||
            of_messages != (last->kind != ENTRY_COLLECTIVE) || !batch->ended)
            break;
        pending->size -= sizeof(*last);
    }
    return of_messages;
}

static int rank_in_job(const struct group *group, int64_t rank)
{
    if (rank >= 0 && (size_t)rank < BUFFER_COUNT(&group->listed, int))
        return BUFFER_ITEMS(&group->listed, int)[rank];
    return group->is_default && rank >= 0 && rank < RANK_LIMIT ? (int)rank : -1;
}

static int take_entry(struct reading *reading, const struct entry *entry)
{
    struct recording *recording = reading->recording;
    ssize_t index = find_group(recording, entry->group, entry->group_description);
    struct group *group = index < 0 ? NULL : recording_group(recording, (size_t)index);
    struct member *member = group ? find_member(group, reading->rank) : NULL;
    if (!member)
        return -ENOMEM;
    member->group_place = entry->group_place;
    if (!reading->has_entries && entry->record > 0)
        ranks_add(&recording->wrapped, reading->rank);
    reading->marks_completion |= entry->completed;

    struct operation operation = {
        .rank = reading->rank,
        .kind = entry->kind,
        .group = (uint32_t)index,
        .peer = rank_in_job(group, entry->peer),
        .sequence = entry->sequence,
        .message_sequence = entry->message_sequence,
        .call = keep_text(recording, entry->call),
        .site = keep_part(reading, entry, entry_put_site),
        .completed = entry->completed,
        .ended = entry->completed || (entry->retired && !reading->marks_completion),
    };
    if (operation.kind == ENTRY_BATCH) {
        /* A ring may start with one whose entries are gone, and which is of either kind. */
        if (close_batch(reading, &operation) || !reading->has_entries)
            return 0;
        operation.kind = ENTRY_COLLECTIVE;
    }
    if (operation.kind == ENTRY_COLLECTIVE)
        note_collective(reading, member, &operation, entry);
    if (!operation.ended)
        buffer_append(&recording->pending, &operation, sizeof(operation));
    reading->latest = operation;
    reading->has_entries = true;
    return 0;
}

static int take_line(char *text, size_t size, void *context)
{
    struct line line;
    struct entry entry;
    line_parse(&line, (struct json_span){text, size});
    return entry_parse(&entry, line.args) ? take_entry(context, &entry) : 0;
}

/*
 * A dump can be asked for without its entries. The counters stand in only then, as they also count
 * messages, and only for the default group, as they do not name theirs.
 */
static int take_counters(struct reading *reading, struct json_span counters)
{
    struct entry entry = {.call = JSON_SPAN("a collective"), .group = JSON_SPAN(DEFAULT_GROUP)};
    int64_t completed = 0;
    json_integer(json_find(counters, "last_completed_collective"), &completed);
    if (!json_integer(json_find(counters, "last_enqueued_collective"), &entry.sequence) ||
        entry.sequence <= 0)
        return 0;
    entry.completed = completed >= entry.sequence;
    int error = take_entry(reading, &entry);
    reading->held_signature = 0;
    return error;
}

static int read_dump(struct recording *recording, struct run *run, int rank)
{
    struct reading reading = {.recording = recording, .rank = rank};
    struct buffer text = {0};
    struct stream *lines = NULL;
    int error = run_header(run, rank, &text);
    struct json_span header = json_in_buffer(&text);
    if (!error)
        error = read_groups(recording, json_find(header, "pg_config"));
    if (!error && !(error = run_lines(run, rank, RANK_CURRENT, &lines)))
        error = stream_each_line(lines, take_line, &reading);
    if (!error && !reading.has_entries)
        error = take_counters(&reading, json_find(json_find(header, "pg_status"), DEFAULT_GROUP));
    compare_held(&reading);
    if (reading.has_entries)
        buffer_append(&recording->latest, &reading.latest, sizeof(reading.latest));
    stream_release(lines);
    buffer_free(&text);
    buffer_free(&reading.scratch);
    return error;
}

/* Adds the members that have issued nothing in the group, and those with no dump. */
static int complete_group(struct recording *recording, struct group *group,
                          const struct buffer *files)
{
    struct ranks seen = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&group->members, struct member); i++)
        ranks_add(&seen, BUFFER_ITEMS(&group->members, struct member)[i].rank);
    const struct buffer *all = group->is_default ? files : &group->listed;
    for (size_t i = 0; i < BUFFER_COUNT(all, int); i++) {
        int rank = BUFFER_ITEMS(all, int)[i];
        if (!ranks_contain(&recording->dumped, rank))
            ranks_add(&group->lost, rank);
        else if (!ranks_contain(&seen, rank))
            find_member(group, rank);
    }
    if (group->is_default)
        ranks_add_all(&group->lost, &recording->absent);
    ranks_free(&seen);

    group->least_issued = INT64_MAX;
    for (size_t i = 0; i < BUFFER_COUNT(&group->members, struct member); i++) {
        const struct member *member = BUFFER_ITEMS(&group->members, struct member) + i;
        if (member->last || !ranks_contain(&recording->wrapped, member->rank))
            group->least_issued = MIN(group->least_issued, member->last);
    }
    return group->listed.failed ? -ENOMEM : buffer_error(&group->members);
}

int recording_read(struct recording *recording, struct run *run)
{
    struct buffer files = {0};
    int size = run_ranks(run, &files);
    int error = MIN(size, 0);
    int next = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&files, int) && !error; i++) {
        int rank = BUFFER_ITEMS(&files, int)[i];
        if (next < rank)
            ranks_add_range(&recording->absent, (struct rank_range){next, rank - 1});
        next = rank + 1;
        struct rank_status status;
        run_status(run, rank, &status);
        bool is_whole = status.state == RANK_COMPLETE;
        ranks_add(is_whole ? &recording->dumped : &recording->unreadable, rank);
        error = is_whole ? read_dump(recording, run, rank) : 0;
    }
    /* A dump states the job's size at its end, so it is known only now. */
    struct buffer unused = {0};
    if (!error && next < (size = run_ranks(run, &unused)))
        ranks_add_range(&recording->absent, (struct rank_range){next, size - 1});
    for (size_t i = 0; i < BUFFER_COUNT(&recording->groups, struct group) && !error; i++)
        error = complete_group(recording, recording_group(recording, i), &files);
    buffer_free(&unused);
    buffer_free(&files);

    bool failed = recording->pending.failed || recording->latest.failed ||
                  recording->places.slots.failed || recording->collectives.slots.failed;
    return error ? error : failed ? -ENOMEM : buffer_error(&recording->texts);
}

void recording_free(struct recording *recording)
{
    for (size_t i = 0; i < BUFFER_COUNT(&recording->groups, struct group); i++) {
        struct group *group = recording_group(recording, i);
        buffer_free(&group->listed);
        buffer_free(&group->members);
        ranks_free(&group->lost);
    }
    ranks_free(&recording->dumped);
    ranks_free(&recording->wrapped);
    ranks_free(&recording->absent);
    ranks_free(&recording->unreadable);
    buffer_free(&recording->groups);
    buffer_free(&recording->pending);
    buffer_free(&recording->latest);
    buffer_free(&recording->texts);
    table_free(&recording->places);
    table_free(&recording->collectives);
}
