#include "symbols/sites.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sorted.h"

/* Past this many, the cache starts anew. */
#define CACHE_LIMIT 16384

struct answer {
    const char *key; /* whose binary it is, which build and where; it follows this struct */
    uint64_t offset;
    struct site_name name;
};

static struct {
    pthread_mutex_t mutex; /* guards the rest */
    void *tree;            /* of struct answer */
    size_t count;
} cache = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static int compare_answers(const void *left, const void *right)
{
    const struct answer *a = left, *b = right;
    return COMPARE(a->offset, b->offset) ?: strcmp(a->key, b->key);
}

static bool recall(struct answer *answer)
{
    pthread_mutex_lock(&cache.mutex);
    struct answer **known = tfind(answer, &cache.tree, compare_answers);
    if (known)
        answer->name = (*known)->name;
    pthread_mutex_unlock(&cache.mutex);
    return known;
}

static void remember(const struct answer *answer)
{
    size_t key_size = strlen(answer->key) + 1;
    struct answer *copy = malloc(sizeof(*copy) + key_size);
    if (!copy)
        return;
    *copy = *answer;
    copy->key = memcpy(copy + 1, answer->key, key_size);

    pthread_mutex_lock(&cache.mutex);
    if (++cache.count > CACHE_LIMIT) {
        tdestroy(cache.tree, free);
        cache.tree = NULL;
        cache.count = 1;
    }
    struct answer **kept = tsearch(copy, &cache.tree, compare_answers);
    if (!kept || *kept != copy)
        free(copy);
    pthread_mutex_unlock(&cache.mutex);
}

static void look_up(struct sites *sites, const struct binary *binary, struct answer *answer)
{
    if (!sites->key || strcmp(sites->key, answer->key)) {
        sites_close(sites);
        sites->key = strdup(answer->key);
        sites->lines = lines_open(binary);
    }
    /* A return address may be on the next line already; the byte before it is in the call. */
    int line;
    const char *file = sites->lines ? lines_find(sites->lines, answer->offset - 1, &line) : NULL;
    struct site_name *name = &answer->name;
    if (file)
        snprintf(name->text, sizeof(name->text), "%.128s:%d", basename(file), line);
    else
        snprintf(name->text, sizeof(name->text), "%.128s+0x%" PRIx64, basename(binary->path),
                 answer->offset);
}

/* The kernel marks a program that was replaced while it ran. The same build may be there again. */
static void copy_path(char path[PATH_MAX], const char *recorded)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(recorded);
    if (length >= strlen(mark) && !strcmp(recorded + length - strlen(mark), mark))
        length -= strlen(mark);
    snprintf(path, PATH_MAX, "%.*s", (int)MIN(length, PATH_MAX), recorded);
}

struct site_name sites_name(struct sites *sites, const struct snapshot *snapshot, uint32_t site,
                            uid_t owner, gid_t group)
{
    const struct snapshot_site *row = snapshot_row(snapshot, SNAPSHOT_SITES, site);
    if (!row)
        return (struct site_name){""};
    char path[PATH_MAX];
    copy_path(path, snapshot_text(snapshot, row->binary));
    struct binary binary = {
        .path = path,
        .build_id = snapshot_text(snapshot, row->build_id),
        .owner = owner,
        .group = group,
    };
    struct buffer key = {0};
    buffer_printf(&key, "%u %u %s %s", owner, group, binary.build_id, binary.path);
    struct answer answer = {.key = buffer_string(&key), .offset = row->offset};
    if (!key.failed && !recall(&answer)) {
        look_up(sites, &binary, &answer);
        remember(&answer);
    }
    buffer_free(&key);
    return answer.name;
}

void sites_close(struct sites *sites)
{
    lines_close(sites->lines);
    free(sites->key);
    *sites = (struct sites){0};
}
