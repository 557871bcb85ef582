#include "formats/foreign/scanner.h"

#include <inttypes.h>

#include "formats/foreign/bounds.h"
#include "json/mend.h"
#include "json/search.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SWALLOWED_EVENTS 4
#define NOT_LINE_START (-1)

_Static_assert(INPUT_PADDING >= JSON_PADDING, "views are parsed where they lie");

enum scanner_stage {
    STAGE_START,
    STAGE_MEMBERS, /* of the document, before or after its events */
    STAGE_EVENTS,
    STAGE_ENDED,
};

/* It lasts from one step to the next, and holds no text: an unfinished event is read again. */
struct scanner {
    uint64_t offset; /* of the first byte not yet taken */
    size_t wanted;   /* the size of the next view, when a usual one held no whole event */
    enum scanner_stage stage;
    bool bare;
    bool saw_array;
    bool after_item; /* a comma is due before the next event or member */
    uint64_t commas; /* since the last event or member */
    int64_t indent;  /* of the next byte, or NOT_LINE_START */
};

/* One step's work on one view. */
struct scan {
    struct decoder *decoder;
    struct scanner *scanner;
    const struct json_layout *layout;
    const char *start;
    const char *next;
    const char *end;
    bool at_end; /* of the file, for now */
    struct json_object object;
};

/* What each take_ function returns, unless it fails with a negative errno. */
enum {
    NEEDS_MORE,
    TAKEN
};

static uint64_t scan_offset(const struct scan *scan)
{
    return scan->scanner->offset + (uint64_t)(scan->next - scan->start);
}

/* Passes white space and commas. False if the view ends first. */
static bool skip_separators(struct scan *scan)
{
    struct scanner *scanner = scan->scanner;
    const char *next = scan->next;
    int64_t indent = scanner->indent;
    for (;; next++) {
        if (*next == ' ' || *next == '\t' || *next == '\r') {
            indent += indent != NOT_LINE_START;
        } else if (*next == '\n') {
            indent = 0;
        } else if (*next == ',') {
            indent = NOT_LINE_START;
            scanner->commas++;
        } else {
            break;
        }
    }
    scanner->indent = indent;
    scan->next = next;
    return next < scan->end;
}

/* Goes on at `next`, in `stage`, as if just after its opening bracket. */
static int enter(struct scan *scan, enum scanner_stage stage, const char *next)
{
    scan->scanner->stage = stage;
    scan->scanner->after_item = false;
    scan->scanner->commas = 0;
    scan->scanner->indent = NOT_LINE_START;
    scan->next = next;
    return TAKEN;
}

/* Goes on after an event or member. A missing or extra comma before it is a repair too. */
static int pass_item(struct scan *scan, const char *next, bool repaired)
{
    struct scanner *scanner = scan->scanner;
    scan->decoder->repaired += repaired || scanner->commas != scanner->after_item;
    enter(scan, scanner->stage, next);
    scanner->after_item = true;
    return TAKEN;
}

/* Gives up all before `next`, which is the start of an event or member. */
static int skip_to(struct scan *scan, enum scanner_stage stage, const char *next)
{
    const char *line = next;
    while (line > scan->next && line[-1] != '\n' && json_is_space(line[-1]))
        line--;
    bool starts_line = line > scan->next && line[-1] == '\n';
    decoder_skip(scan->decoder, scan_offset(scan));
    enter(scan, stage, next);
    if (starts_line)
        scan->scanner->indent = next - line;
    return TAKEN;
}

static int take_bracket(struct scan *scan)
{
    struct scanner *scanner = scan->scanner;
    bool last = scanner->bare || scanner->stage == STAGE_MEMBERS;
    scan->decoder->repaired += scanner->commas > 0;
    enter(scan, last ? STAGE_ENDED : STAGE_MEMBERS, scan->next + 1);
    scanner->after_item = true;
    return TAKEN;
}

static int emit_event(struct scan *scan, bool repaired)
{
    struct json_event event = scanner_event(&scan->object);
    uint64_t before = scan->decoder->repaired;
    scan->layout->event(scan->decoder, &event);
    /* An event counts once, whoever mended it. */
    repaired |= scan->decoder->repaired != before;
    scan->decoder->repaired = before;
    return pass_item(scan, scan->object.stop, repaired);
}

/*
 * An event that breaks off inside an array is still valid so far, with the events after it as that
 * array's elements. They give themselves away by starting lines at the event's own indentation.
 */
static bool swallows_events(const struct scan *scan)
{
    int64_t indent = scan->scanner->indent;
    bool all_flush_left = indent == 0 && json_is_space(scan->next[1]) && scan->next[1] != ' ';
    if (!scan->object.lists_objects || indent == NOT_LINE_START || all_flush_left)
        return false;
    const char *stop = scan->object.stop;
    for (const char *line = scan->next; (line = memchr(line, '\n', (size_t)(stop - line)));) {
        const char *first = json_skip_space(++line, stop);
        if (first - line == indent && *first == '{' &&
            json_has_key(first, scan->end, scan->layout->event_keys) == JSON_WHOLE)
            return true;
        line = first;
    }
    return false;
}

/* Without lines to go by, it takes several events in a row after elements of another kind. */
static bool swallows_events_in_line(const struct scan *scan)
{
    const char *event = scan->object.stray, *stop = scan->object.stop;
    const char *const *keys = scan->layout->event_keys;
    bool found = event && json_has_key(event, stop, keys) == JSON_WHOLE;
    for (int count = 1; found && count < SWALLOWED_EVENTS; count++)
        found = json_search_object(event, stop, keys, &event);
    return found;
}

/* Mends the text up to the next event, or else skips it. */
static int take_damaged_event(struct scan *scan)
{
    struct json_mender mender = {.next = scan->next};
    mender.unfinished =
        !json_search_object(scan->next, scan->end, scan->layout->event_keys, &mender.end);
    enum json_result result = json_mend_object(&mender, &scan->object);
    if (result == JSON_WHOLE)
        return emit_event(scan, mender.repaired);
    if (result == JSON_TOO_DEEP)
        return scanner_fail_depth(scan->decoder, scan_offset(scan));
    if (!mender.unfinished)
        return skip_to(scan, STAGE_EVENTS, mender.end);

    const char *bracket =
        scan->at_end ? json_search_array_end(scan->next, scan->end, scan->scanner->bare) : NULL;
    return bracket ? skip_to(scan, STAGE_EVENTS, bracket) : NEEDS_MORE;
}

static int take_event(struct scan *scan)
{
    if (*scan->next == ']')
        return take_bracket(scan);
    enum json_result result = json_compact(&scan->object, scan->next, scan->end);
    if (result == JSON_WHOLE)
        result = json_check_ending(scan->next, scan->object.stop, scan->end);
    if (result == JSON_INVALID || swallows_events(scan) || swallows_events_in_line(scan))
        return take_damaged_event(scan);
    if (result == JSON_TOO_DEEP)
        return scanner_fail_depth(scan->decoder, scan_offset(scan));
    return result == JSON_WHOLE ? emit_event(scan, false) : NEEDS_MORE;
}

/* Skips to the next member; or to the next event, if it was damage that closed their array. */
static int skip_damaged_member(struct scan *scan)
{
    const char *key = json_search_key(scan->next, scan->end), *event = scan->end;
    if (scan->scanner->saw_array) {
        const char *const *keys = scan->layout->event_keys;
        if (*scan->next == '{' && json_has_key(scan->next, scan->end, keys) == JSON_WHOLE)
            return skip_to(scan, STAGE_EVENTS, scan->next);
        if (json_search_object(scan->next, scan->end, keys, &event) && (!key || event < key))
            return skip_to(scan, STAGE_EVENTS, event);
    }
    if (key && key < event)
        return skip_to(scan, STAGE_MEMBERS, key);
    return NEEDS_MORE;
}

static int take_member(struct scan *scan)
{
    const struct json_layout *layout = scan->layout;
    if (*scan->next == '}')
        return take_bracket(scan);

    struct json_span key;
    const char *value;
    if (layout->array_key && json_read_key(scan->next, scan->end, &key, &value) == JSON_WHOLE &&
        json_equals(key, layout->array_key) && *value == '[') {
        pass_item(scan, value, false);
        scan->scanner->saw_array = true;
        return enter(scan, STAGE_EVENTS, value + 1);
    }

    struct json_mender mender = {
        .next = scan->next,
        .end = scan->end,
        .unfinished = true,
        .brace_may_be_text = !scan->scanner->saw_array,
    };
    enum json_result result = json_mend_member(&mender, &scan->object);
    if (result == JSON_TOO_DEEP)
        return scanner_fail_depth(scan->decoder, scan_offset(scan));
    if (result != JSON_WHOLE)
        return result == JSON_CUT ? NEEDS_MORE : skip_damaged_member(scan);

    const struct json_member *member = scanner_event(&scan->object).members;
    if (layout->header)
        layout->header(&scan->decoder->facts, member);
    decoder_keep_header(scan->decoder, member);
    return pass_item(scan, mender.next, mender.repaired);
}

static int take_opening(struct scan *scan)
{
    if (*scan->next == '{' && scan->layout->array_key)
        return enter(scan, STAGE_MEMBERS, scan->next + 1);
    if (*scan->next != '[' || !scan->layout->bare)
        return decoder_fail(scan->decoder, "it does not start as a file in the %s format does",
                            format_name(scan->decoder->reader->format));
    scan->scanner->bare = scan->scanner->saw_array = true;
    return enter(scan, STAGE_EVENTS, scan->next + 1);
}

/* Text after the last bracket: a stray bracket may have ended the document early. */
static int take_leftovers(struct scan *scan)
{
    const char *const *keys = scan->layout->event_keys;
    const char *event = scan->next;
    bool opens = *event == '{' || *event == '[';
    bool may_be_event = scan->scanner->commas || (scan->scanner->bare && *event == '{');
    if (!scan->scanner->saw_array)
        event = *event == '"' ? event : json_search_key(event, scan->end);
    else if (opens && !may_be_event)
        return decoder_fail(scan->decoder, "a second JSON document starts at byte %" PRIu64,
                            scan_offset(scan));
    else if (!(opens && json_has_key(event, scan->end, keys) == JSON_WHOLE) &&
             !json_search_object(event, scan->end, keys, &event))
        event = NULL;

    if (event)
        return skip_to(scan, scan->scanner->saw_array ? STAGE_EVENTS : STAGE_MEMBERS, event);
    return scan->at_end ? skip_to(scan, STAGE_ENDED, scan->end) : NEEDS_MORE;
}

static int take_all(struct scan *scan)
{
    static int (*const take[])(struct scan *) = {
        [STAGE_START] = take_opening,
        [STAGE_MEMBERS] = take_member,
        [STAGE_EVENTS] = take_event,
        [STAGE_ENDED] = take_leftovers,
    };
    if (scan->scanner->offset == 0) {
        scan->next = scanner_skip_mark(scan->next, scan->end);
        if (scan->next == scan->end) {
            scan->next = scan->start;
            return NEEDS_MORE;
        }
    }
    int result = TAKEN;
    while (result == TAKEN && skip_separators(scan))
        result = take[scan->scanner->stage](scan);
    return scan->object.text.failed ? -ENOMEM : result;
}

static int scanner_step(struct decoder *decoder)
{
    struct scanner *scanner = decoder->state;
    struct scan scan = {.decoder = decoder, .scanner = scanner, .layout = decoder->reader->layout};
    size_t wanted = MAX(scanner->wanted, decoder->step_size);
    ssize_t size = input_view(&decoder->input, scanner->offset, wanted, &scan.start);
    if (size < 0)
        return (int)size;
    scan.next = scan.start;
    scan.end = scan.start + size;
    scan.at_end = (size_t)size < wanted;

    int result = take_all(&scan);
    json_object_free(&scan.object);
    scanner->offset = scan_offset(&scan);
    scanner->wanted = 0;
    if (result < 0)
        return result;

    if (scan.at_end) {
        decoder->complete = scanner->stage == STAGE_ENDED;
        if (decoder->complete && !scanner->saw_array)
            return decoder_fail(decoder, "it has no %s array", scan.layout->array_key);
        return STEP_DONE;
    }
    if (scan.next == scan.start) {
        if (wanted >= EVENT_LIMIT)
            return scanner_fail_size(decoder, scanner->offset);
        scanner->wanted = MIN(2 * wanted, EVENT_LIMIT);
    }
    return STEP_AGAIN;
}

static uint64_t scanner_position(const void *state)
{
    return ((const struct scanner *)state)->offset;
}

const struct reader scanner_reader = {
    .step = scanner_step,
    .position = scanner_position,
    .state_size = sizeof(struct scanner),
};

bool scanner_has_ended(const void *state)
{
    return ((const struct scanner *)state)->stage == STAGE_ENDED;
}

/*
 * Takes facts from members that each follow a comma. True if the document's last brace ends them.
 */
static bool read_last_members(const struct json_layout *layout, struct json_mender *mender,
                              struct facts *facts)
{
    struct json_object member = {0};
    for (;;) {
        mender->next = json_skip_space(mender->next, mender->end);
        if (*mender->next != ',')
            break;
        mender->next++;
        if (json_mend_member(mender, &member) != JSON_WHOLE)
            break;
        layout->header(facts, scanner_event(&member).members);
    }
    json_object_free(&member);
    return *mender->next == '}' && json_skip_space(mender->next + 1, mender->end) == mender->end;
}

int scanner_read_trailer(struct decoder *decoder, size_t size)
{
    struct input *input = &decoder->input;
    uint64_t offset =
        input->compressed ? input->window_offset : input->file_size - MIN(size, input->file_size);
    struct json_mender mender = {0};
    ssize_t count;
    while ((count = input_view(input, offset, 2 * size, &mender.next)) >= (ssize_t)(2 * size))
        offset += size;
    if (count < 0)
        return (int)count;

    mender.end = mender.next + count;
    while ((mender.next = memchr(mender.next, ']', (size_t)(mender.end - mender.next)))) {
        struct facts found = decoder->facts;
        mender.next++;
        if (read_last_members(decoder->reader->layout, &mender, &found)) {
            decoder->facts = found;
            break;
        }
    }
    return 0;
}

const char *scanner_skip_mark(const char *text, const char *end)
{
    size_t size = MIN(strlen(BYTE_ORDER_MARK), (size_t)(end - text));
    return memcmp(text, BYTE_ORDER_MARK, size) ? text : text + size;
}

int scanner_fail_size(struct decoder *decoder, uint64_t offset)
{
    return decoder_fail(decoder, "the event at byte %" PRIu64 " is " EVENT_LIMIT_TEXT, offset);
}

int scanner_fail_depth(struct decoder *decoder, uint64_t offset)
{
    return decoder_fail(decoder, "the event at byte %" PRIu64 " is over the nesting limit of %d",
                        offset, JSON_DEPTH_LIMIT);
}
