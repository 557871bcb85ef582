#include "formats/foreign/probe.h"

#include "formats/foreign/bounds.h"
#include "formats/foreign/decoder.h"
#include "formats/foreign/names.h"
#include "formats/foreign/pickle.h"
#include "formats/foreign/scanner.h"
#include "json/mend.h"
#include "json/search.h"

#define SAMPLE_GROWTH 8
#define OPENING_SIZE (16 << 10)     /* the events in this much are read for their facts */
#define QUICK_GZIP_SIZE (256 << 10) /* one of this size inflates in a few milliseconds */
#define SLOW_GZIP_SIZE (4 << 20)

/* What the start of a file shows of a JSON document. */
struct evidence {
    const struct probe_request *request;
    const char *end;
    const struct reader *certain;
    const struct reader *likely; /* by a header member alone */
    bool cut;                    /* more text could tell more */
    bool empty;                  /* an array with no elements */
    uint32_t marked;             /* sets of readers, a bit for each */
    uint32_t has_array;
};

static bool is_allowed(const struct probe_request *request, const struct reader *reader)
{
    return request->format == FORMAT_AUTO || request->format == reader->format;
}

/* Whether the array at `bracket` starts with one of the layout's events. */
static bool starts_events(struct evidence *evidence, const struct json_layout *layout,
                          const char *bracket)
{
    const char *first = json_skip_space(bracket + 1, evidence->end), *event;
    if (first == evidence->end)
        evidence->cut = true;
    if (first == evidence->end || *first != '{')
        return false;
    if (json_search_object(bracket, evidence->end, layout->event_marks, &event))
        return true;
    enum json_result result = json_has_key(first, evidence->end, layout->event_marks);
    evidence->cut |= result == JSON_CUT;
    return false;
}

static void examine_array(struct evidence *evidence, const char *bracket)
{
    const char *first = json_skip_space(bracket + 1, evidence->end);
    evidence->empty = first < evidence->end && *first == ']';
    for (size_t i = 0; readers[i] && !evidence->certain; i++) {
        const struct json_layout *layout = readers[i]->layout;
        if (layout && layout->bare && is_allowed(evidence->request, readers[i]) &&
            starts_events(evidence, layout, bracket))
            evidence->certain = readers[i];
    }
}

static void examine_member(struct evidence *evidence, struct json_span key, const char *value)
{
    for (size_t i = 0; readers[i] && !evidence->certain; i++) {
        const struct json_layout *layout = readers[i]->layout;
        if (!layout || !layout->array_key || !is_allowed(evidence->request, readers[i]))
            continue;
        bool is_array = json_equals(key, layout->array_key) && *value == '[';
        bool is_mark = json_key_listed(key, layout->header_marks);
        if (is_mark && !evidence->likely)
            evidence->likely = readers[i];
        if (is_mark || evidence->request->format != FORMAT_AUTO ||
            (is_array && starts_events(evidence, layout, value)))
            evidence->marked |= 1U << i;
        evidence->has_array |= (uint32_t)is_array << i;
        if (evidence->marked & evidence->has_array)
            evidence->certain = readers[i];
    }
}

static void examine_object(struct evidence *evidence, const char *brace)
{
    struct json_object member = {0};
    const char *next = brace + 1, *end = evidence->end;
    enum json_result result = JSON_WHOLE;
    while (next && result != JSON_CUT) {
        while (next < end && (json_is_space(*next) || *next == ','))
            next++;
        struct json_span key;
        const char *value;
        if (json_read_key(next, end, &key, &value) == JSON_WHOLE)
            examine_member(evidence, key, value);
        if (evidence->certain || *next == '}')
            break;
        struct json_mender mender = {.next = next, .end = end, .unfinished = true};
        mender.brace_may_be_text = evidence->likely;
        result = json_mend_member(&mender, &member);
        next = result == JSON_WHOLE ? mender.next : json_search_key(next, end);
    }
    evidence->cut = result == JSON_CUT || (!next && evidence->likely);
    json_object_free(&member);
}

/* Looks at more and more of the file, until that tells nothing new. */
static int gather_evidence(struct input *input, struct evidence *evidence, struct json_span *sample)
{
    for (size_t wanted = SAMPLE_SIZE;; wanted = MIN(wanted * SAMPLE_GROWTH, RECOGNITION_LIMIT)) {
        ssize_t size = input_view(input, 0, wanted, &sample->data);
        if (size < 0)
            return (int)size;
        sample->size = (size_t)size;
        const char *end = sample->data + size;
        const char *start = json_skip_space(scanner_skip_mark(sample->data, end), end);
        *evidence =
            (struct evidence){.request = evidence->request, .end = end, .cut = start == end};
        if (*start == '[')
            examine_array(evidence, start);
        else if (*start == '{')
            examine_object(evidence, start);
        if (evidence->certain || !evidence->cut || sample->size < wanted ||
            wanted == RECOGNITION_LIMIT)
            return 0;
    }
}

static const struct reader *first_of_format(enum format format)
{
    size_t i = 0;
    while (readers[i] && readers[i]->format != format)
        i++;
    return readers[i];
}

/* PyTorch's own names stand in for content that has not come yet. */
static const struct reader *reader_by_name(const char *name)
{
    if (name_ends_with(name, ".et.json"))
        return first_of_format(FORMAT_EXECUTION_TRACE);
    return name_ends_with(name, ".pt.trace.json") ? first_of_format(FORMAT_KINETO) : NULL;
}

/* Whether a file that shows no sign of the reader's format could still be read by it. */
static bool is_conceivable(const struct reader *reader, struct json_span sample)
{
    const char *end = sample.data + sample.size;
    const char *start = json_skip_space(scanner_skip_mark(sample.data, end), end);
    if (reader->format == FORMAT_JSONL)
        return *start == '{' || memmem(sample.data, sample.size, "\n{", 2);
    return reader->layout && reader->layout->bare && *start == '[';
}

#define UNKNOWN "not in a trace format that rankfs knows: "
#define WIDE_TEXT "text in UTF-16 or UTF-32; convert it to UTF-8, as with iconv"
#define COMPRESSED(tool) "compressed with " tool ", and rankfs reads only gzip; decompress it"

/* clang-format off */
#define SIGNATURE(offset, bytes, reason) {offset, {bytes, sizeof(bytes) - 1}, reason}

static const struct signature {
    size_t offset;
    struct json_span bytes;
    const char *reason;
} signatures[] = {
    SIGNATURE(0, "\xff\xfe", WIDE_TEXT),
    SIGNATURE(0, "\xfe\xff", WIDE_TEXT),
    SIGNATURE(0, "\0\0\xfe\xff", WIDE_TEXT),
    SIGNATURE(0, "{\0", WIDE_TEXT),
    SIGNATURE(0, "[\0", WIDE_TEXT),
    SIGNATURE(0, "\0{", WIDE_TEXT),
    SIGNATURE(0, "\0[", WIDE_TEXT),
    SIGNATURE(0, "\x1f\x8b", "compressed with gzip twice; decompress it once"),
    SIGNATURE(0, "\x28\xb5\x2f\xfd", COMPRESSED("zstd")),
    SIGNATURE(0, "\xfd" "7zXZ", COMPRESSED("xz")),
    SIGNATURE(4, "1AY&SY", COMPRESSED("bzip2")),
    SIGNATURE(0, "\x04\x22\x4d\x18", COMPRESSED("lz4")),
    SIGNATURE(0, "PK\x03\x04", "a zip archive; if it holds traces, unpack it"),
    SIGNATURE(257, "ustar", "a tar archive; if it holds traces, unpack it"),
    SIGNATURE(0, "version https://git-lfs", "a Git LFS pointer; get the file with git lfs pull"),
    SIGNATURE(0, "SQLite format 3", UNKNOWN "an SQLite database"),
    SIGNATURE(0, "\x7f" "ELF", UNKNOWN "a program, library or core file"),
};
/* clang-format on */

/* `start` is the file's first bytes. Gives NULL unless it is an encoding, archive or the like. */
static const char *describe_container(struct json_span start)
{
    for (const struct signature *each = signatures; each < signatures + COUNT_OF(signatures);
         each++)
        if (start.size >= each->offset + each->bytes.size &&
            !memcmp(start.data + each->offset, each->bytes.data, each->bytes.size))
            return each->reason;
    return NULL;
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static const char *describe_json(const char *text, const char *end)
{
    char first = *json_skip_space(text + 1, end);
    if (first == '\'')
        return UNKNOWN "its strings are in single quotes, as Python prints them; use json.dump";
    if (*text == '{')
        return UNKNOWN "a JSON object with no array of events under traceEvents, nodes or entries";
    return first == '{' ? UNKNOWN "a JSON array whose first object has no ph, comms or compute; "
                                  "for events of your own, write one object a line"
                        : UNKNOWN "it starts with a bracket, but not with an array of JSON objects";
}

/* Says what a file is when it is no trace, and what its user can do about it. */
static const char *describe_unknown(struct json_span start)
{
    const char *end = start.data + start.size;
    const char *text = json_skip_space(scanner_skip_mark(start.data, end), end);
    if (pickle_starts(start.data, start.size))
        return UNKNOWN "a pickle, but not of a Flight Recorder dump";
    if (*text == '{' || *text == '[')
        return describe_json(text, end);
    if (memchr(start.data, '\0', start.size))
        return UNKNOWN "binary data";
    if (starts_with(text, "```"))
        return UNKNOWN "a Markdown code block; remove its first and last lines";
    if (*text == '<')
        return UNKNOWN "HTML or XML, as a failed download leaves";
    if (!json_search(start, "\n{") && !json_search(start, "\n["))
        return UNKNOWN "text that is not JSON";
    return UNKNOWN "a comment or other text comes before its JSON; remove that, or for a log with "
                   "JSON lines in it, give -o format=jsonl";
}

static int recognize(struct input *input, const struct probe_request *request,
                     struct file_probe *probe)
{
    struct evidence evidence = {.request = request};
    struct json_span sample;
    int error = gather_evidence(input, &evidence, &sample);
    if (error)
        return error;

    probe->reader = evidence.certain;
    for (size_t i = 0; readers[i] && !probe->reader; i++)
        if (readers[i]->recognize && is_allowed(request, readers[i]) &&
            readers[i]->recognize(request->name, sample.data, sample.size, &probe->facts))
            probe->reader = readers[i];
    if (!probe->reader && evidence.cut)
        probe->reader = evidence.likely;
    if (probe->reader)
        return 0;

    probe->why_not = describe_container(sample);
    if (probe->why_not)
        return 0;

    const struct reader *forced = first_of_format(request->format);
    const struct reader *named = reader_by_name(request->name);
    probe->undecided = evidence.cut || evidence.empty || input_damage(input) || !*sample.data;
    if (forced && (request->chosen || is_conceivable(forced, sample)))
        probe->reader = forced;
    else if (probe->undecided && named && is_allowed(request, named))
        probe->reader = named;
    else if (input_damage(input))
        probe->why_not = input_damage(input);
    else if (!sample.size || evidence.empty)
        probe->why_not = "empty";
    else if (evidence.cut && sample.size < RECOGNITION_LIMIT)
        probe->why_not = "too short to tell its format";
    else if (evidence.cut)
        probe->why_not = "its format does not show within " RECOGNITION_LIMIT_TEXT;
    else if (forced)
        probe->why_not = "not in the format chosen with -o format=";
    else
        probe->why_not = describe_unknown(sample);
    return 0;
}

/* A name with a rank in it saves inflating a large file just to list it. */
static bool wants_trailer(const struct decoder *decoder, const struct probe_request *request)
{
    const struct reader *reader = decoder->reader;
    if (!reader->layout || !reader->layout->late_facts || decoder->finished ||
        decoder->facts.rank != FACT_UNKNOWN)
        return false;
    uint64_t size = decoder->input.file_size;
    if (!decoder->input.compressed || size <= QUICK_GZIP_SIZE)
        return true;
    return !request->hasty &&
           (size <= SLOW_GZIP_SIZE || name_rank(request->name, reader->format) == NAME_NO_RANK);
}

static int read_facts(struct decoder *decoder, const struct probe_request *request,
                      struct file_probe *probe)
{
    const char *text;
    decoder->step_size = OPENING_SIZE;
    ssize_t size = decoder_take(decoder, 0, &text);
    if (size >= 0 && wants_trailer(decoder, request))
        size = scanner_read_trailer(decoder, request->hasty ? SHORT_TRAILER : LONG_TRAILER);
    probe->facts = decoder->facts;
    if (decoder->first_time) {
        uint64_t late_base = (uint64_t)probe->facts.time_base - (uint64_t)decoder->first_base;
        probe->start_time = (int64_t)((uint64_t)decoder->first_time + late_base);
    }
    return size < 0 ? (int)size : 0;
}

int probe_file(int fd, uint64_t size, const struct probe_request *request, struct file_probe *probe)
{
    struct input input = {0};
    *probe = (struct file_probe){.facts.rank = FACT_UNKNOWN};
    int error = input_attach(&input, fd, size);
    if (!error)
        error = recognize(&input, request, probe);
    input_free(&input);
    if (error || !probe->reader)
        return error;

    struct decoder *decoder = decoder_create(probe->reader, &probe->facts, 0);
    error = decoder ? decoder_attach(decoder, fd, size) : -ENOMEM;
    if (!error)
        error = read_facts(decoder, request, probe);
    decoder_destroy(decoder);
    return error;
}
