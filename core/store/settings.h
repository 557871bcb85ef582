/*
 * The settings that reach ranks through SOURCE, and their syntax.
 *
 * A run's control file is an append-only list of "NAME VALUE" lines. Each rank reads on from where
 * it stopped and publishes that offset, which tells the mount who has taken a write.
 */
#pragma once

#include "base/buffer.h"
#include "store/header.h"

enum setting {
    SETTING_TRACE_LEVEL,
    SETTING_PROGRESS_TIMEOUT,
    SETTING_RECORD,
    SETTING_ABORT_AFTER,
    SETTING_ABORT_BUSY_AFTER,
    SETTING_HANG,  /* rankfs-run's note of why it is about to end the job */
    SETTING_ENDED, /* its word to the ranks that it is ending the job now */
    SETTING_DUMP,  /* an order to the ranks, which has no lasting value */
    SETTING_COUNT
};

#define SETTING_VALUE_LIMIT 4096 /* bytes, with the NUL */
#define CONTROL_SIZE_LIMIT (16 << 20)
#define DEFAULT_MAX_SIZE (UINT64_C(1) << 30)
#define LEAST_MAX_SIZE (UINT64_C(64) << 10)

/* The values of SETTING_RECORD. They are stored. */
enum record_mode {
    RECORD_ALL,
    RECORD_RECENT,
};

/* The values of SETTING_HANG. */
enum hang_kind {
    HANG_NONE,
    HANG_IDLE,     /* no rank has completed a call or computed for `abort_after` */
    HANG_BUSY,     /* none has completed a call for `abort_busy_after` */
    HANG_DEADLOCK, /* some ranks are in one, whatever the others do */
};

/* -1 stands for a value that is not set. Durations are nanoseconds, and 0 turns them off. */
struct settings {
    int64_t trace_level;
    int64_t progress_timeout;
    int64_t record; /* enum record_mode */
    int64_t abort_after;
    int64_t abort_busy_after; /* it has no fixed default: see settings_busy_limit */
    int64_t hang;             /* enum hang_kind */
    int64_t ended;            /* the limit that has run out */
};

#define SETTINGS_UNSET ((struct settings){-1, -1, -1, -1, -1, -1, -1})
#define SETTINGS_DEFAULT                                \
    ((struct settings){.trace_level = 1,                \
                       .progress_timeout = 60 * SECOND, \
                       .record = RECORD_ALL,            \
                       .abort_busy_after = -1})

/* How long a job may go without a completed call while it computes, or 0 for ever. */
int64_t settings_busy_limit(const struct settings *settings);

/* The same for one that does not compute, and for a deadlock. It is never the longer of the two. */
int64_t settings_idle_limit(const struct settings *settings);

const char *setting_name(enum setting setting);

/* The environment variable that gives a rank the setting, or NULL. */
const char *setting_variable(enum setting setting);

/* What the setting takes, for an error message: "0, 1 or 2". */
const char *setting_syntax(enum setting setting);

/* These read a value with no space around it, whatever the locale. They return 0 or -EINVAL. */
int setting_check(enum setting setting, const char *value);
int settings_set(struct settings *settings, enum setting setting, const char *value);
int setting_parse_seconds(const char *value, int64_t *duration);
int setting_parse_size(const char *value, uint64_t *bytes); /* 0, or 64K and up: 500M, 1GiB */

/* Appends a value that is set, as settings_set reads it. A dump has none. */
void settings_put(struct buffer *out, const struct settings *settings, enum setting setting);

/* As a value of SETTING_HANG. */
const char *setting_hang_name(enum hang_kind kind);

/* Appends a duration as setting_parse_seconds reads it: "60", "0.25". */
void setting_put_seconds(struct buffer *out, int64_t duration);

/*
 * Applies the whole lines of a run's FILE_CONTROL or a source's FILE_NEXT from `*offset` on, and
 * moves that past them. It passes over lines that it cannot read. Sets `*dump`, unless NULL, if one
 * asks `rank` to dump.
 */
int settings_read(struct settings *settings, int dir, enum file_kind kind, uint64_t *offset,
                  int rank, bool *dump);

/* Gives what is unset in `settings` its value in `weaker`. */
void settings_inherit(struct settings *settings, struct settings weaker);
