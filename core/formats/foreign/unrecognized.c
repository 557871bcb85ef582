#include "formats/foreign/unrecognized.h"

#include "formats/foreign/pickle.h"
#include "formats/foreign/scanner.h"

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

const char *unrecognized_container(struct json_span start)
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

const char *unrecognized_reason(struct json_span start)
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
