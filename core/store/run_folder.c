#include "store/run_folder.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>

#include "store/checksum.h"

#define MANIFEST_NAME "rankfs.run"
#define RANK_PREFIX "rank"
#define HOST_PREFIX "host-"
#define DRAFT_SUFFIX ".new"

#define TURN_PATIENCE (3 * SECOND)
#define TURN_INTERVAL (20 * MILLISECOND)

enum file_scope {
    OF_RUN, /* its name is the whole name */
    OF_RANK,
    OF_HOST,
};

static const struct file_naming {
    const char *name;
    enum file_scope scope;
    bool has_drafts;
} namings[FILE_KIND_COUNT] = {
    [FILE_MANIFEST] = {MANIFEST_NAME, OF_RUN, false},
    [FILE_STATE] = {"state", OF_RANK, false},
    [FILE_LOG] = {"log", OF_RANK, false},
    [FILE_SPOOL] = {"spool", OF_RANK, false},
    [FILE_DUMPS] = {"dumps", OF_RANK, true},
    [FILE_CRASH] = {"crash", OF_RANK, false},
    [FILE_STACKS] = {"stacks", OF_RANK, true},
    [FILE_NAMES] = {"names", OF_HOST, false},
    [FILE_SAMPLES] = {"samples", OF_HOST, true},
    [FILE_RANKS] = {"ranks", OF_HOST, false},
    [FILE_BEATS] = {"beats", OF_HOST, false},
    [FILE_CLAIM] = {"claim", OF_RANK, true},
    [FILE_CONTROL] = {"control", OF_RUN, false},
    [FILE_LEASE] = {"rankfs.lease", OF_RUN, false},
    [FILE_ENDED] = {"rankfs.ended", OF_RUN, false},
    [FILE_TOLD] = {"rankfs.told", OF_RUN, false},
    [FILE_NEXT] = {"rankfs.next", OF_RUN, false},
};

struct run_file run_file_of_names(const char *host)
{
    return HOST_FILE(FILE_NAMES, checksum(host, strlen(host), 0));
}

struct run_file run_file_of_state(struct rank_slot slot)
{
    return slot.host ? HOST_FILE(FILE_RANKS, slot.host) : RANK_FILE(FILE_STATE, slot.rank);
}

struct run_file_name run_file_name(struct run_file file)
{
    const struct file_naming *naming = &namings[file.kind];
    struct run_file_name name;
    if (naming->scope == OF_RUN)
        snprintf(name.text, sizeof(name.text), "%s", naming->name);
    else if (naming->scope == OF_HOST)
        snprintf(name.text, sizeof(name.text), HOST_PREFIX "%016" PRIx64 ".%s%s", file.number,
                 naming->name, file.is_draft ? DRAFT_SUFFIX : "");
    else if (file.kind == FILE_LOG)
        snprintf(name.text, sizeof(name.text), RANK_PREFIX "%d.%" PRIu32 ".%s", file.rank,
                 (uint32_t)file.number, naming->name);
    else
        snprintf(name.text, sizeof(name.text), RANK_PREFIX "%d.%s%s", file.rank, naming->name,
                 file.is_draft ? DRAFT_SUFFIX : "");
    return name;
}

/* The numbers are read loosely, since only a name that is spelt the same when made again counts. */
bool run_file_parse(const char *name, struct run_file *file)
{
    char *rest = (char *)name;
    *file = (struct run_file){0};
    if (!strncmp(name, HOST_PREFIX, strlen(HOST_PREFIX))) {
        file->number = strtoull(name + strlen(HOST_PREFIX), &rest, 16);
    } else if (!strncmp(name, RANK_PREFIX, strlen(RANK_PREFIX))) {
        file->rank = (int)(strtoul(name + strlen(RANK_PREFIX), &rest, 10) % RANK_LIMIT);
        if (rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9')
            file->number = strtoull(rest + 1, &rest, 10);
    }
    const char *word = *rest == '.' ? rest + 1 : name;
    for (file->kind = FILE_MANIFEST; file->kind < FILE_KIND_COUNT; file->kind++) {
        const struct file_naming *naming = &namings[file->kind];
        size_t length = strlen(naming->name);
        if (!strncmp(word, naming->name, length)) {
            file->is_draft = naming->has_drafts && word[length];
            return !strcmp(name, run_file_name(*file).text);
        }
    }
    return false;
}

int run_file_open(int run, struct run_file file, int flags, struct stat *status)
{
    return file_open(run, run_file_name(file).text, flags, status);
}

void run_file_remove(int run, struct run_file file)
{
    unlinkat(run, run_file_name(file).text, 0);
}

int run_file_replace(int run, struct header header, const struct buffer *blocks)
{
    struct run_file file = HOST_FILE(header.kind, header.trace), draft = file;
    draft.is_draft = true;
    int fd = buffer_error(blocks) ?: run_file_open(run, draft, O_WRONLY | O_CREAT | O_TRUNC, NULL);
    int error = fd < 0 ? fd : file_write(fd, blocks->data, blocks->size, sizeof(header));
    if (!error)
        error = header_commit(fd, header);
    file_close(&fd);
    if (!error && renameat(run, run_file_name(draft).text, run, run_file_name(file).text))
        error = -errno;
    if (error)
        run_file_remove(run, draft);
    return error;
}

bool run_folder_is_shared(int folder)
{
    struct stat status;
    return (!fstat(folder, &status) && status.st_mode & S_ISGID) ||
           fgetxattr(folder, "system.posix_acl_default", NULL, 0) > 0;
}

bool run_folder_is_draft(const char *name)
{
    size_t length = strlen(RUN_DRAFT_PREFIX);
    return !strncmp(name, RUN_DRAFT_PREFIX, length) &&
           strspn(name + length, "0123456789abcdef") == 16 && !name[length + 16];
}

bool run_folders_have_same_rights(int source, const char *one, const char *other)
{
    struct stat a, b;
    return !fstatat(source, one, &a, AT_SYMLINK_NOFOLLOW) &&
           !fstatat(source, other, &b, AT_SYMLINK_NOFOLLOW) && a.st_uid == b.st_uid &&
           a.st_gid == b.st_gid && a.st_mode == b.st_mode;
}

int run_folder_create(int source, const char *name, uint64_t random,
                      int (*fill)(int run, void *context), void *context)
{
    char draft[64];
    snprintf(draft, sizeof(draft), RUN_DRAFT_PREFIX "%016" PRIx64, random);
    if (mkdirat(source, draft, run_folder_is_shared(source) ? 0777 : S_IRWXU))
        return -errno;

    int run = file_open(source, draft, O_RDONLY | O_DIRECTORY, NULL);
    int error = run < 0 ? run : fill(run, context);
    if (!error && renameat(source, draft, source, name))
        error = -errno;
    if (error) {
        run_file_remove(run, RUN_FILE(FILE_MANIFEST));
        run_file_remove(run, RUN_FILE(FILE_CONTROL));
        unlinkat(source, draft, AT_REMOVEDIR);
    }
    file_close(&run);
    return error;
}

/* The turn is an empty draft whose name follows from the run's, so pruning removes a lost one. */
int run_folder_create_in_turn(int source, const char *name, uint64_t random,
                              int (*fill)(int run, void *context), void *context)
{
    char turn[64];
    snprintf(turn, sizeof(turn), RUN_DRAFT_PREFIX "%016" PRIx64, checksum(name, strlen(name), 0));
    for (int64_t deadline = time_now(CLOCK_MONOTONIC) + TURN_PATIENCE;;) {
        bool has_turn = !mkdirat(source, turn, S_IRWXU), is_taken = !has_turn && errno == EEXIST;
        bool exists = !faccessat(source, name, F_OK, AT_SYMLINK_NOFOLLOW);
        if (exists || !is_taken || time_now(CLOCK_MONOTONIC) >= deadline) {
            int error = exists ? -EEXIST : run_folder_create(source, name, random, fill, context);
            if (has_turn || !exists)
                unlinkat(source, turn, AT_REMOVEDIR);
            return error;
        }
        nanosleep(&(struct timespec){.tv_nsec = TURN_INTERVAL}, NULL);
    }
}

bool run_folder_is_run(int folder)
{
    return !faccessat(folder, MANIFEST_NAME, F_OK, AT_SYMLINK_NOFOLLOW);
}

bool run_folder_is_ours(int source, const char *name)
{
    char manifest[NAME_MAX + sizeof("/" MANIFEST_NAME)];
    snprintf(manifest, sizeof(manifest), "%.*s/" MANIFEST_NAME, NAME_MAX, name);
    return !strcmp(name, namings[FILE_NEXT].name) ||
           !strncmp(name, RUN_DRAFT_PREFIX, strlen(RUN_DRAFT_PREFIX)) ||
           !faccessat(source, manifest, F_OK, 0);
}

int run_folder_each_slot_of(int run, uint64_t host, slot_visitor *visit, void *context)
{
    int fd = run_file_open(run, HOST_FILE(FILE_RANKS, host), O_RDONLY, NULL);
    int result = host_file_visit(fd, host, visit, context);
    file_close(&fd);
    return result;
}

struct slot_search {
    int run;
    slot_visitor *visit;
    void *context;
};

static int visit_slots_in(const char *name, void *context)
{
    const struct slot_search *search = context;
    struct run_file file;
    if (!run_file_parse(name, &file))
        return 0;
    if (file.kind == FILE_RANKS && file.number)
        return run_folder_each_slot_of(search->run, file.number, search->visit, search->context);
    return file.kind == FILE_STATE ? search->visit(SLOT_OF_OLD_RANK(file.rank), search->context)
                                   : 0;
}

int run_folder_each_slot(int run, slot_visitor *visit, void *context)
{
    return file_list(run, visit_slots_in, &(struct slot_search){run, visit, context});
}

static int note_segment(const char *name, void *context)
{
    struct run_file *last = context, file;
    if (run_file_parse(name, &file) && file.kind == FILE_LOG && file.rank == last->rank)
        last->number = MAX(last->number, file.number);
    return 0;
}

uint32_t run_folder_last_segment(int run, int rank)
{
    struct run_file last = LOG_FILE(rank, 0);
    file_list(run, note_segment, &last);
    return (uint32_t)last.number;
}

int run_folder_each_file_of(struct rank_slot slot, uint32_t last_segment,
                            int (*visit)(struct run_file file, void *context), void *context)
{
    static const enum file_kind old_kinds[] = {FILE_SPOOL, FILE_DUMPS, FILE_CRASH, FILE_STACKS};
    int result = visit(run_file_of_state(slot), context);
    for (uint32_t back = 0; !result && slot.has_own_logs && back <= MIN(last_segment, 1); back++)
        result = visit(LOG_FILE(slot.rank, last_segment - back), context);
    for (size_t i = 0; !result && !slot.host && i < COUNT_OF(old_kinds); i++)
        result = visit(RANK_FILE(old_kinds[i], slot.rank), context);
    return result;
}

/* A log that is not yet whole is the rank's first, or follows one that is. */
static bool may_be_begun(int run, struct run_file log)
{
    struct header header;
    int fd = run_file_open(run, LOG_FILE(log.rank, log.number - 1), O_RDONLY, NULL);
    bool follows =
        fd >= 0 && !header_read(fd, FILE_LOG, &header) && header.segment + 1 == log.number;
    file_close(&fd);
    return log.number == 0 || follows;
}

/*
 * A name proves nothing: a user's log may be called rank0.20260101.log, or be a copy of a rank's.
 */
static bool was_written_by_rankfs(int run, const char *name)
{
    struct run_file file;
    struct header header = {0};
    bool has_our_name = run_file_parse(name, &file);
    int fd = file_open(run, name, O_RDONLY, NULL);
    ssize_t count = fd < 0 ? fd : file_read(fd, &header, sizeof(header), 0);
    file_close(&fd);
    if (count < 0)
        return false;
    if (has_our_name && file.kind >= FILE_BEATS)
        return file.kind != FILE_NEXT;

    int error = header_check(&header, (enum file_kind)header.kind);
    if (!has_our_name) /* only a later release can have written it */
        return error == -EPROTONOSUPPORT || (!error && header.kind >= FILE_BEATS);
    if (error == -EAGAIN)
        return file.kind != FILE_LOG || may_be_begun(run, file);
    if (error)
        return header_is_recognized(&header);
    return header.kind == file.kind && (file.kind != FILE_LOG || header.segment == file.number);
}

/* The names in a run's folder, each with its NUL. */
struct removal {
    int run;
    struct buffer own;
    bool holds_others;
};

static int sort_out(const char *name, void *context)
{
    struct removal *removal = context;
    if (!strcmp(name, MANIFEST_NAME))
        return 0;
    if (was_written_by_rankfs(removal->run, name))
        buffer_append(&removal->own, name, strlen(name) + 1);
    else
        removal->holds_others = true;
    return buffer_error(&removal->own);
}

/* The manifest goes last, so that a removal that is cut short leaves a run for the next to find. */
int run_folder_remove(int source, const char *name, int run)
{
    struct removal removal = {.run = run};
    const struct buffer *own = &removal.own;
    int error = file_list(run, sort_out, &removal);
    for (size_t at = 0; !error && at < own->size; at += strlen(own->data + at) + 1)
        error = unlinkat(run, own->data + at, 0) && errno != ENOENT ? -errno : 0;
    buffer_free(&removal.own);
    if (error)
        return error;
    if (unlinkat(run, MANIFEST_NAME, 0) && errno != ENOENT)
        return -errno;
    if (removal.holds_others)
        return -ENOTEMPTY;
    return unlinkat(source, name, AT_REMOVEDIR) && errno != ENOENT ? -errno : 0;
}
