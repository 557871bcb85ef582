/*
 * A reader turns one kind of another tool's files into events. It is one file, and one row in
 * reader.c. Give it a fuzzer in tests/fuzz, and if its events have sizes or peers, read them in
 * profile/from_events.c.
 *
 * The caller finds the files, inflates them, follows their growth and keeps the lines. It may read
 * a file many times, so the same bytes must always give the same events.
 */
#pragma once

#include "formats/foreign/input.h"
#include "formats/run.h"
#include "json/walk.h"

#define FACT_UNKNOWN (-1)
#define SAMPLE_SIZE 4096

/* What a file says about itself. A reader sets what it knows, as soon as it knows it. */
struct facts {
    int64_t rank; /* or FACT_UNKNOWN: then the file's name tells */
    int64_t size; /* the job has at least this many ranks */
    int64_t pid;
    int64_t time_base; /* Unix nanoseconds that the file's times count from */
    bool has_collectives;
    char host[72];
    char run[128]; /* if not empty, the file belongs to the run FORMAT-THIS, as in parsec-BASE */
};

/* One line of a rank file. Each span is valid JSON on one line, or absent. */
struct reader_event {
    bool has_ts;
    bool has_dur;
    int64_t ts;
    int64_t dur;
    struct json_span tid;
    struct json_span ph;   /* "i" if absent */
    struct json_span name; /* "" if absent */
    struct json_span cat;
    struct json_span args;
    struct json_span others; /* further members, each with a comma before it */
};

/* One pass over one file, by one thread at a time. */
struct decoder {
    struct input input;
    void *state; /* the reader's own: `state_size` bytes, zero at first */
    struct facts facts;
    struct buffer scratch; /* the reader's, for building an event's text in */

    /* NULL unless the header is wanted: then see decoder_keep_header. */
    struct buffer *header;

    uint64_t skipped;
    uint64_t repaired;
    bool complete;              /* the file's proper end has been seen */
    char note[256];             /* for `status`, such as why the file is not complete */
    const char *why_unfinished; /* optional: the note to give if there is no other */

    /* Not for readers. */
    const struct reader *reader;
    int rank;
    uint64_t events;
    int64_t first_time; /* of the first event that has one, or 0 */
    size_t step_size;   /* how much of a text file one step takes */
    int64_t last_time;
    int64_t first_base; /* the time base as it stood at the first event */
    struct buffer lines;
    size_t taken;  /* of `lines` */
    bool finished; /* it has decoded all that it is attached to */
    bool damaged;  /* by the file's fault, which the note names */
};

enum step {
    STEP_DONE, /* all that the file holds for now has been emitted */
    STEP_AGAIN,
};

/* An event of a JSON format: a valid object without white space, and its members. */
struct json_event {
    struct json_span text;
    const struct json_member *members;
    size_t count;
};

/*
 * A format whose events are the objects in one JSON array, with header members before and after it.
 * It is recognised, scanned and mended from this description. Each list of keys ends with NULL.
 */
struct json_layout {
    const char *array_key; /* the member of the document that holds the array, or NULL */
    bool bare;             /* the document may be the array itself */

    /* A file is of this format if it has the array and one of these, or ends early after one. */
    const char *const *header_marks;
    const char *const *event_marks; /* in its first event */

    /* Every event has one of these, and objects inside events do not. Damage ends at the next. */
    const char *const *event_keys;

    /* Optional: takes facts from a header member. Set `late_facts` if they may follow the array. */
    void (*header)(struct facts *facts, const struct json_member *member);
    bool late_facts;

    /* Calls decoder_emit. */
    void (*event)(struct decoder *decoder, const struct json_event *event);
};

struct reader {
    enum format format;

    /* A format of that kind sets only this. Any other sets the rest. */
    const struct json_layout *layout;

    /*
     * Whether a file is of this format, by its first SAMPLE_SIZE bytes or more, if it has them.
     * Sets the facts that they and the file's own name tell. It is asked again when the file
     * changes.
     */
    bool (*recognize)(const char *name, const char *sample, size_t size, struct facts *facts);

    /*
     * Emits the next events, about a megabyte at most if the format allows. Returns an `enum step`,
     * a negative errno from the input, or what decoder_fail returns.
     */
    int (*step)(struct decoder *decoder);

    /*
     * Optional: after STEP_DONE, says where `step` will go on if the file grows. Without it, a
     * changed file gets a new pass.
     */
    uint64_t (*position)(const void *state);

    size_t state_size;
    void (*release)(void *state); /* optional: frees what the state points to */
};

/* Every format that other tools' files may be in. Ends with NULL. */
extern const struct reader *const readers[];

/* Appends the event's line to the rank file. */
void decoder_emit(struct decoder *decoder, const struct reader_event *event);

/* Keeps a member of the file's header, if that is wanted. Its value is valid JSON on one line. */
void decoder_keep_header(struct decoder *decoder, const struct json_member *member);

/* Counts an event that cannot be read. */
void decoder_skip(struct decoder *decoder, uint64_t offset);

/* Notes the damage, or the limit passed, that makes the rank `error`. Returns -EBADMSG. */
int decoder_fail(struct decoder *decoder, const char *format, ...) PRINTF_LIKE(2);

/* Sets `text`, of `size` bytes, to as much as fits of a JSON string. Other values leave it. */
void facts_take_text(char *text, size_t size, struct json_span value);

/* Raises the job's size to a JSON number, if that is within the limit on ranks. */
void facts_take_size(struct facts *facts, struct json_span value);

/* The value of the event's last member called `key`, or an absent one. */
static inline struct json_span json_event_find(const struct json_event *event, const char *key)
{
    for (size_t i = event->count; i--;)
        if (json_equals(event->members[i].key, key))
            return event->members[i].value;
    return (struct json_span){0};
}

/* The same, but absent unless it is a string. */
static inline struct json_span json_event_string(const struct json_event *event, const char *key)
{
    struct json_span value = json_event_find(event, key);
    return json_is_string(value) ? value : (struct json_span){0};
}
