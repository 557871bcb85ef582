#include "store/settings.h"

#include <inttypes.h>
#include <strings.h>

#include "store/run_folder.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r"
#define LONGEST_TIMEOUT INT64_C(1000000000) /* seconds */
#define BUSY_FACTOR 10 /* abort_busy_after is by default this many times abort_after */

static const char *const record_names[] = {[RECORD_ALL] = "all", [RECORD_RECENT] = "recent"};
static const char *const hang_names[] = {
    [HANG_NONE] = "none", [HANG_IDLE] = "idle", [HANG_BUSY] = "busy", [HANG_DEADLOCK] = "deadlock"};

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Takes a number from the front of `*text`. Returns -1 if there is none, or it is over `limit`. */
static int64_t take_number(const char **text, int64_t limit)
{
    int64_t number = is_digit(**text) ? 0 : -1;
    for (; is_digit(**text); (*text)++) {
        number = number * 10 + (**text - '0');
        if (number > limit)
            return -1;
    }
    return number;
}

static int parse_level(const char *value, int64_t *level)
{
    int64_t number = take_number(&value, 2);
    if (number < 0 || *value)
        return -EINVAL;
    *level = number;
    return 0;
}

static void put_level(struct buffer *out, int64_t level)
{
    buffer_printf(out, "%" PRId64, level);
}

static int parse_name(const char *value, const char *const *names, size_t count, int64_t *index)
{
    for (size_t i = 0; i < count; i++) {
        if (!strcasecmp(value, names[i])) {
            *index = (int64_t)i;
            return 0;
        }
    }
    return -EINVAL;
}

static int parse_record(const char *value, int64_t *mode)
{
    return parse_name(value, record_names, COUNT_OF(record_names), mode);
}

static int parse_hang(const char *value, int64_t *kind)
{
    return parse_name(value, hang_names, COUNT_OF(hang_names), kind);
}

const char *setting_hang_name(enum hang_kind kind)
{
    return hang_names[kind];
}

static void put_record(struct buffer *out, int64_t mode)
{
    buffer_puts(out, (uint64_t)mode < COUNT_OF(record_names) ? record_names[mode] : "unknown");
}

int setting_parse_seconds(const char *value, int64_t *duration)
{
    bool fraction_only = value[0] == '.' && is_digit(value[1]);
    int64_t seconds = fraction_only ? 0 : take_number(&value, LONGEST_TIMEOUT);
    int64_t total = seconds * SECOND;
    if (*value == '.') {
        for (int64_t unit = SECOND / 10; is_digit(*++value); unit /= 10)
            total += (*value - '0') * (total ? unit : MAX(unit, 1)); /* only 0 means off */
    }
    if (seconds < 0 || *value)
        return -EINVAL;
    *duration = total;
    return 0;
}

int setting_parse_size(const char *value, uint64_t *bytes)
{
    static const char units[] = "KMGTkmgt";
    const int64_t limit = INT64_C(1) << 50;
    int64_t number = take_number(&value, limit);
    const char *unit = *value ? strchr(units, *value) : NULL;
    int shift = unit ? 10 * (int)(1 + (unit - units) % 4) : 0;
    if (unit && !strcasecmp(++value, "iB"))
        value++;
    if (number < 0 || number > limit >> shift || (*value && strcasecmp(value, "B")))
        return -EINVAL;
    uint64_t size = (uint64_t)number << shift;
    if (size && size < LEAST_MAX_SIZE)
        return -EINVAL;
    *bytes = size;
    return 0;
}

void setting_put_seconds(struct buffer *out, int64_t duration)
{
    int64_t fraction = duration % SECOND;
    int digits = 9;
    buffer_printf(out, "%" PRId64, duration / SECOND);
    if (fraction == 0)
        return;
    for (; fraction % 10 == 0; digits--)
        fraction /= 10;
    buffer_printf(out, ".%0*" PRId64, digits, fraction);
}

/* Returns 1 if the list has `rank`, 0 if not, or -EINVAL. */
static int list_has_rank(const char *list, int rank)
{
    if (!strcasecmp(list, "all"))
        return 1;
    for (int found = 0;; list++) {
        list += strspn(list, SPACE);
        int64_t first = take_number(&list, RANK_LIMIT - 1);
        int64_t last = first;
        if (*list == '-') {
            list++;
            last = take_number(&list, RANK_LIMIT - 1);
        }
        list += strspn(list, SPACE);
        if (first < 0 || last < first || (*list && *list != ','))
            return -EINVAL;
        found |= first <= rank && rank <= last;
        if (!*list)
            return found;
    }
}

/* A setting with no `parse` has no field in struct settings. */
static const struct setting_description {
    const char *name;
    const char *syntax;
    const char *variable;
    int (*parse)(const char *value, int64_t *field);
    void (*put)(struct buffer *out, int64_t field);
    size_t offset;
} descriptions[SETTING_COUNT] = {
    [SETTING_TRACE_LEVEL] = {"trace_level", "0, 1 or 2", "RANKFS_TRACE_LEVEL", parse_level,
                             put_level, offsetof(struct settings, trace_level)},
    [SETTING_PROGRESS_TIMEOUT] = {"progress_timeout", "seconds, such as 60 or 0.5, or 0 for off",
                                  "RANKFS_PROGRESS_TIMEOUT", setting_parse_seconds,
                                  setting_put_seconds, offsetof(struct settings, progress_timeout)},
    [SETTING_RECORD] = {"record", "all or recent", "RANKFS_RECORD", parse_record, put_record,
                        offsetof(struct settings, record)},
    [SETTING_ABORT_AFTER] = {"abort_after", "seconds, such as 600 or 0.5, or 0 for never",
                             "RANKFS_ABORT_AFTER", setting_parse_seconds, setting_put_seconds,
                             offsetof(struct settings, abort_after)},
    [SETTING_ABORT_BUSY_AFTER] = {"abort_busy_after",
                                  "seconds, such as 6000 or 0.5, or 0 for never",
                                  "RANKFS_ABORT_BUSY_AFTER", setting_parse_seconds,
                                  setting_put_seconds, offsetof(struct settings, abort_busy_after)},
    [SETTING_HANG] = {"hang", "idle, busy or deadlock", NULL, parse_hang, NULL,
                      offsetof(struct settings, hang)},
    [SETTING_ENDED] = {"ended", "seconds", NULL, setting_parse_seconds, setting_put_seconds,
                       offsetof(struct settings, ended)},
    [SETTING_DUMP] = {.name = "dump", .syntax = "all, or ranks such as 0,3-5"},
};

const char *setting_name(enum setting setting)
{
    return descriptions[setting].name;
}

const char *setting_variable(enum setting setting)
{
    return descriptions[setting].variable;
}

const char *setting_syntax(enum setting setting)
{
    return descriptions[setting].syntax;
}

static int64_t *field_of(const struct settings *settings, enum setting setting)
{
    return (int64_t *)((const char *)settings + descriptions[setting].offset);
}

/* Returns as list_has_rank does. */
static int apply_value(struct settings *settings, enum setting setting, const char *value, int rank)
{
    if (!descriptions[setting].parse)
        return list_has_rank(value, rank);
    return descriptions[setting].parse(value, field_of(settings, setting));
}

int settings_set(struct settings *settings, enum setting setting, const char *value)
{
    if (strlen(value) >= SETTING_VALUE_LIMIT)
        return -EINVAL;
    return apply_value(settings, setting, value, 0) < 0 ? -EINVAL : 0;
}

int setting_check(enum setting setting, const char *value)
{
    return settings_set(&SETTINGS_UNSET, setting, value);
}

int64_t settings_busy_limit(const struct settings *settings)
{
    if (settings->abort_busy_after >= 0)
        return settings->abort_busy_after;
    return MIN(MAX(settings->abort_after, 0), INT64_MAX / BUSY_FACTOR) * BUSY_FACTOR;
}

int64_t settings_idle_limit(const struct settings *settings)
{
    int64_t busy = settings_busy_limit(settings), idle = settings->abort_after;
    return idle > 0 && (!busy || idle < busy) ? idle : busy;
}

void settings_put(struct buffer *out, const struct settings *settings, enum setting setting)
{
    if (setting == SETTING_ABORT_BUSY_AFTER)
        setting_put_seconds(out, settings_busy_limit(settings));
    else if (descriptions[setting].put)
        descriptions[setting].put(out, *field_of(settings, setting));
}

/* Returns whether the line asks `rank` to dump. */
static bool apply_line(struct settings *settings, char *line, int rank)
{
    if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        line += strlen(BYTE_ORDER_MARK);
    for (size_t size = strlen(line); size && strchr(SPACE, line[size - 1]);)
        line[--size] = '\0';
    line += strspn(line, SPACE);
    size_t name_size = strcspn(line, SPACE);
    const char *value = line + name_size + strspn(line + name_size, SPACE);
    line[name_size] = '\0';
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (!strcasecmp(line, setting_name(setting)))
            return apply_value(settings, setting, value, rank) > 0;
    return false;
}

/* Returns the size of the whole lines. */
static size_t apply_lines(struct settings *settings, const char *text, size_t size, int rank,
                          bool *dump)
{
    size_t used = 0;
    for (const char *end; used < size && (end = memchr(text + used, '\n', size - used));) {
        char line[SETTING_VALUE_LIMIT + 32];
        size_t length = (size_t)(end - text) - used;
        if (length < sizeof(line)) {
            *(char *)mempcpy(line, text + used, length) = '\0';
            if (apply_line(settings, line, rank) && dump)
                *dump = true;
        }
        used += length + 1;
    }
    return used;
}

void settings_inherit(struct settings *settings, struct settings weaker)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (descriptions[setting].parse && *field_of(settings, setting) < 0)
            *field_of(settings, setting) = *field_of(&weaker, setting);
}

int settings_read(struct settings *settings, int dir, enum file_kind kind, uint64_t *offset,
                  int rank, bool *dump)
{
    struct buffer text = {0};
    struct stat status;
    int fd = run_file_open(dir, RUN_FILE(kind), O_RDONLY, &status);
    if (fd < 0)
        return fd;
    if ((uint64_t)status.st_size < *offset)
        *offset = 0; /* someone has written it anew */
    int error = 0;
    if ((uint64_t)status.st_size > *offset)
        error = file_read_rest(fd, *offset, CONTROL_SIZE_LIMIT, &text);
    if (!error)
        *offset += apply_lines(settings, text.data, text.size, rank, dump);
    buffer_free(&text);
    close(fd);
    return error;
}
