#include "torch_events/flight_entry.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#define NANOSECOND_DIGITS_OF_MILLISECOND 6

/* What follows the first `mark` in `text`, or an absent span. */
static struct json_span after(struct json_span text, const char *mark)
{
    const char *found = json_search(text, mark);
    return found ? json_between(found + strlen(mark), text.data + text.size)
                 : (struct json_span){0};
}

/* A name is "nccl:all_reduce", "nccl:send 0->1" or "nccl:recv 1<-0". */
static void parse_name(struct flight_entry *entry, struct json_span name)
{
    const char *space = json_search(name, " ");
    entry->call = space ? json_between(name.data, space) : name;
    struct json_span operation = after(entry->call, ":");
    if (json_equals(operation, "coalesced")) {
        entry->kind = ENTRY_BATCH;
    } else if (json_search(operation, "send")) {
        entry->kind = ENTRY_SEND;
        json_integer(after(name, "->"), &entry->peer);
    } else if (json_search(operation, "recv")) {
        entry->kind = ENTRY_RECEIVE;
        json_integer(after(name, "<-"), &entry->peer);
    }
}

static void take_member(struct flight_entry *entry, struct json_span key, struct json_span value)
{
    if (json_equals(key, "profiling_name") && json_is_string(value)) {
        parse_name(entry, json_inside(value));
    } else if (json_equals(key, "process_group")) {
        entry->group = json_inside(json_element(value, 0));
        entry->group_description = json_inside(json_element(value, 1));
    } else if (json_equals(key, "pg_id")) {
        json_integer(value, &entry->group_place);
        if (!entry->group.data) /* the oldest dumps have no names */
            entry->group = json_inside(value);
    } else if (json_equals(key, "collective_seq_id") || json_equals(key, "seq_id")) {
        json_integer(value, &entry->sequence);
    } else if (json_equals(key, "record_id")) {
        json_integer(value, &entry->record);
    } else if (json_equals(key, "time_created_ns")) {
        json_integer(value, &entry->created);
    } else if (json_equals(key, "time_discovered_completed_ns")) {
        json_integer(value, &entry->completion);
    } else if (json_equals(key, "timeout_ms")) {
        json_scaled(value, NANOSECOND_DIGITS_OF_MILLISECOND, &entry->timeout);
    } else if (json_equals(key, "p2p_seq_id")) {
        json_integer(value, &entry->message_sequence);
    } else if (json_equals(key, "state")) {
        entry->completed = json_equals(value, "\"completed\"");
        entry->started = entry->completed || json_equals(value, "\"started\"");
    } else if (json_equals(key, "retired")) {
        entry->retired = json_equals(value, "true");
    } else if (json_equals(key, "input_sizes")) {
        entry->input_shapes = value;
    } else if (json_equals(key, "output_sizes")) {
        entry->output_shapes = value;
    } else if (json_equals(key, "input_dtypes")) {
        entry->input_types = value;
    } else if (json_equals(key, "frames")) {
        entry->frames = value;
    }
}

bool flight_entry_parse(struct flight_entry *entry, struct json_span args)
{
    *entry = (struct flight_entry){.sequence = -1, .peer = -1};
    struct json_member member;
    for (struct json_walk walk = json_walk_object(args); json_next_member(&walk, &member);)
        take_member(entry, member.key, member.value);
    return entry->group.data && entry->sequence >= 0;
}

void flight_entry_place(const struct flight_entry *entry, struct place *place)
{
    struct line_choice choice = {.fit = FIT_PYTHON_PACKAGE};
    struct buffer path = {0};
    struct json_span frame;
    int64_t line;
    *place = (struct place){0};
    for (struct json_walk walk = json_walk_array(entry->frames);
         !place->is_users && json_next_element(&walk, &frame); path.size = 0) {
        if (!json_unquote(json_find(frame, "filename"), &path) ||
            !json_integer(json_find(frame, "line"), &line))
            continue;
        /* Frames of C++ may be among them, and nothing but the file's name tells. */
        const char *file = buffer_string(&path);
        if (*file != '<' && fnmatch("*.py", file, 0))
            continue;
        line_choice_offer(&choice, frame.data, line_fit_of_python("", file));
        if (choice.frames[0] == frame.data)
            snprintf(place->site, sizeof(place->site), "%.128s:%" PRId64, basename(file), line);
        place->is_users = choice.fit == FIT_USER;
    }
    buffer_free(&path);
}
