#include "setup/config.h"

#include <ctype.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#define SYSTEM_FILE "/etc/rankfs.conf"
#define LINE_LIMIT (16 << 10)
#define TITLE_LIMIT 48 /* inih cuts a section's title after one more byte */

static int replace_text(char **field, const char *value)
{
    free(*field);
    *field = *value ? strdup(value) : NULL;
    return *value && !*field ? -ENOMEM : 0;
}

static int set_log_level(struct config *config, const char *value)
{
    return log_level_parse(value, &config->log_level);
}

static int set_log_color(struct config *config, const char *value)
{
    return log_color_parse(value, &config->log_color);
}

static int set_format(struct config *config, const char *value)
{
    return format_parse(value, &config->format);
}

static int set_pattern(struct config *config, const char *value)
{
    if (*value && !strstr(value, "{rank}") && !strpbrk(value, "*?["))
        return -EINVAL;
    return replace_text(&config->pattern, value);
}

static const struct key {
    const char *section, *name;
    const char *option;
    const char *variable;
    int (*set)(struct config *config, const char *value);
    const char *syntax;
} keys[] = {
    {"log", "level", "log_level", "RANKFS_LOG_LEVEL", set_log_level, LOG_LEVEL_SYNTAX},
    {"log", "color", "log_color", "RANKFS_LOG_COLOR", set_log_color, LOG_COLOR_SYNTAX},
    {"source", "format", "format", "RANKFS_FORMAT", set_format,
     "auto, rankfs, kineto, execution-trace, param, flight-recorder, parsec or jsonl"},
    {"source", "pattern", "pattern", "RANKFS_PATTERN", set_pattern,
     "a path with {rank} or a wildcard in it, such as node*/trace_{rank}.json"},
};

/* Gives the lock called `name`, which is added if it is new. It moves when another is added. */
static struct lock *lock_named(struct config *config, const char *name)
{
    for (size_t i = 0; i < BUFFER_COUNT(&config->locks, struct lock); i++)
        if (!strcasecmp(name, BUFFER_ITEMS(&config->locks, struct lock)[i].name))
            return &BUFFER_ITEMS(&config->locks, struct lock)[i];

    struct lock *lock = (void *)buffer_reserve(&config->locks, sizeof(*lock));
    if (!lock)
        return NULL;
    *lock = (struct lock){.name = strdup(name)};
    if (!lock->name)
        return NULL;
    config->locks.size += sizeof(*lock);
    return lock;
}

static int add_builtin_lock(struct config *config)
{
    struct lock *lock = lock_named(config, "rocprofiler");
    if (!lock || replace_text(&lock->pid_file, "/tmp/rocprofiler.pid"))
        return -ENOMEM;
    return replace_text(&lock->guard, "/tmp/rocprofiler_process.lock");
}

/* One file as it is being read. Reading stops at its first fault. */
struct config_file {
    struct config *config;
    FILE *stream;
    int line;
    bool after_line; /* inih has been given the empty key that follows the line */
    char title[TITLE_LIMIT + 2];
    int title_line;
    const char *section; /* one of those in `keys`, "lock", or NULL before the first */
    struct lock *lock;   /* in a lock's section */
    int fault_line;
    char *fault;
};

PRINTF_LIKE(3) static bool fail(struct config_file *file, int line, const char *format, ...)
{
    if (file->fault_line)
        return false;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&file->fault, format, arguments) < 0)
        file->fault = NULL;
    va_end(arguments);
    file->fault_line = line;
    return false;
}

/*
 * As fgets, for inih. It refuses the lines that inih would silently cut short.
 *
 * inih tells of a section only with a key, and would take an indented key to continue the one
 * before. An empty key after every line cures both.
 */
static char *read_line(char *line, int room, void *context)
{
    struct config_file *file = context;
    if (file->fault_line)
        return NULL;
    file->after_line = file->line && !file->after_line;
    if (file->after_line)
        return memcpy(line, "=", sizeof("="));

    file->line++;
    if (!fgets(line, room, file->stream)) {
        if (ferror(file->stream))
            fail(file, file->line, "%s", strerror(errno));
        return NULL;
    }
    const char *end = line + strcspn(line, "\r\n");
    if (end[strspn(end, "\r\n")])
        fail(file, file->line, "lines must end with LF or CRLF, not with CR alone");
    else if (!strchr(end, '\n') && strlen(line) == (size_t)room - 1)
        fail(file, file->line, "the line is longer than %d bytes", room - 1);
    else if (!strchr(end, '\n') && !feof(file->stream))
        fail(file, file->line, "this is not text; save the file as UTF-8");
    /* After a value, inih knows only a semicolon to begin a comment. */
    for (char *at = line; at + 1 < end; at++)
        if (isblank((unsigned char)at[0]) && at[1] == '#')
            at[1] = ';';
    return file->fault_line ? NULL : line;
}

static void end_section(struct config_file *file)
{
    if (file->lock && !file->lock->pid_file)
        fail(file, file->title_line, "[lock %s] has no pid_file", file->lock->name);
    file->lock = NULL;
    file->section = NULL;
}

static bool begin_section(struct config_file *file, const char *title)
{
    end_section(file);
    size_t length = strlen(title);
    if (length > TITLE_LIMIT)
        return fail(file, file->line, "the heading is longer than %d bytes", TITLE_LIMIT);
    memcpy(file->title, title, length + 1);
    file->title_line = file->line;

    char kind[sizeof(file->title)] = "", name[sizeof(file->title)] = "";
    sscanf(title, "%s %[^\n]", kind, name);
    for (char *end = name + strlen(name); end > name && isblank((unsigned char)end[-1]);)
        *--end = '\0';
    if (*name && !strcasecmp(kind, "lock")) {
        file->section = "lock";
        file->lock = lock_named(file->config, name);
        return file->lock || fail(file, file->line, "%s", strerror(ENOMEM));
    }
    for (size_t i = 0; !*name && i < COUNT_OF(keys); i++)
        if (!strcasecmp(kind, keys[i].section))
            file->section = keys[i].section;
    return file->section || fail(file, file->line,
                                 "unknown section [%s]; use [log], [source] or [lock NAME]", title);
}

static bool read_lock_key(struct config_file *file, const char *name, const char *value)
{
    bool is_guard = !strcasecmp(name, "guard");
    if (!is_guard && strcasecmp(name, "pid_file"))
        return fail(file, file->line, "unknown key '%s'; a lock has pid_file and guard", name);
    if (*value != '/' && (*value || !is_guard))
        return fail(file, file->line, "bad %s '%s'; use an absolute path", name, value);
    if (strlen(value) >= PATH_MAX)
        return fail(file, file->line, "bad %s: %s", name, strerror(ENAMETOOLONG));
    if (replace_text(is_guard ? &file->lock->guard : &file->lock->pid_file, value))
        return fail(file, file->line, "%s", strerror(ENOMEM));
    return true;
}

static int read_key(void *context, const char *section, const char *name, const char *written)
{
    struct config_file *file = context;
    if (file->after_line)
        return !strcmp(section, file->title) || begin_section(file, section);

    size_t size = strlen(written);
    bool quoted = size >= 2 && strchr("\"'", *written) && written[size - 1] == *written;
    char value[LINE_LIMIT];
    snprintf(value, sizeof(value), "%.*s", (int)size - 2 * quoted, written + quoted);

    if (!file->section)
        return fail(file, file->line, "key '%s' comes before any [section]", name);
    if (file->lock)
        return read_lock_key(file, name, value);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (strcmp(file->section, key->section) || strcasecmp(name, key->name))
            continue;
        if (key->set(file->config, value))
            return fail(file, file->line, "bad %s '%s'; use %s", name, value, key->syntax);
        return true;
    }
    return fail(file, file->line, "unknown key '%s' in [%s]", name, file->section);
}

static int read_file(struct config *config, const char *path, bool required)
{
    struct config_file file = {.config = config, .stream = fopen(path, "re")};
    if (!file.stream) {
        int error = errno;
        /* Under su or sudo, HOME may still be a folder that this user cannot enter. */
        if (!required && access(path, F_OK))
            return 0;
        log_error("%s: %s", path, strerror(error));
        return -error;
    }
#ifdef INIH_HAS_SETTINGS
    ini_max_line = ini_initial_alloc = LINE_LIMIT;
#endif
    /* inih counts the empty keys as lines too. */
    int bad_line = (ini_parse_stream(read_line, &file, read_key, &file) + 1) / 2;
    fclose(file.stream);
    end_section(&file);

    if (bad_line && (!file.fault_line || bad_line < file.fault_line))
        log_error("%s:%d: expected [section] or key = value", path, bad_line);
    else if (file.fault_line)
        log_error("%s:%d: %s", path, file.fault_line, file.fault ? file.fault : "bad line");
    free(file.fault);
    return bad_line || file.fault_line ? -EINVAL : 0;
}

static int read_usual_files(struct config *config)
{
    const char *folder = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    struct buffer path = {0};
    if (folder && *folder)
        buffer_printf(&path, "%s/rankfs.conf", folder);
    else if (home && *home)
        buffer_printf(&path, "%s/.config/rankfs.conf", home);

    int error = read_file(config, SYSTEM_FILE, false);
    if (!error && path.size)
        error = read_file(config, buffer_string(&path), false);
    buffer_free(&path);
    return error;
}

static int set_from(struct config *config, const struct key *key, const char *origin,
                    const char *value)
{
    int error = key->set(config, value);
    if (error)
        log_error("bad %s '%s'; use %s", origin, value, key->syntax);
    return error;
}

int config_load(struct config *config, const char *file)
{
    *config = (struct config){
        .log_level = LOG_LEVEL_INFO,
        .log_color = log_color_default(),
        .format = FORMAT_AUTO,
    };
    int error = file ? read_file(config, file, true) : read_usual_files(config);
    for (const struct key *key = keys; !error && key < keys + COUNT_OF(keys); key++) {
        const char *value = getenv(key->variable);
        if (value && *value)
            error = set_from(config, key, key->variable, value);
    }
    if (!error && !config->locks.size)
        error = add_builtin_lock(config);
    return error;
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < BUFFER_COUNT(&config->locks, struct lock); i++) {
        struct lock *lock = &BUFFER_ITEMS(&config->locks, struct lock)[i];
        free(lock->name);
        free(lock->pid_file);
        free(lock->guard);
    }
    buffer_free(&config->locks);
    free(config->pattern);
    config->pattern = NULL;
}

int config_set_option(struct config *config, const char *option)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        size_t size = strlen(key->option);
        if (!strncmp(option, key->option, size) && option[size] == '=')
            return set_from(config, key, key->option, option + size + 1);
    }
    return -ENOENT;
}
