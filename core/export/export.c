#include "export/export.h"

#include <stdlib.h>

#include "export/document.h"
#include "formats/version.h"

#define REMEMBERED 256
#define TRIES 3
#define ALL_RANKS (-1)

struct remembered {
    struct stream *stream; /* NULL if the place is free */
    const struct run *run; /* which the stream holds */
    int rank;
    uint64_t version;
    uint64_t last_use;
};

struct exports {
    pthread_mutex_t mutex; /* guards the rest; never held while an export is made */
    uint64_t uses;
    struct remembered remembered[REMEMBERED];
};

int exports_create(struct exports **exports)
{
    *exports = calloc(1, sizeof(**exports));
    if (!*exports)
        return -ENOMEM;
    pthread_mutex_init(&(*exports)->mutex, NULL);
    return 0;
}

void exports_destroy(struct exports *exports)
{
    if (!exports)
        return;
    for (size_t i = 0; i < REMEMBERED; i++)
        stream_release(exports->remembered[i].stream);
    pthread_mutex_destroy(&exports->mutex);
    free(exports);
}

/* The place of the same export, in any version; or else the one that was used longest ago. */
static struct remembered *find_place(struct exports *exports, const struct remembered *wanted)
{
    struct remembered *oldest = exports->remembered;
    for (struct remembered *each = oldest; each < exports->remembered + REMEMBERED; each++) {
        if (each->run == wanted->run && each->rank == wanted->rank)
            return each;
        if (each->last_use < oldest->last_use)
            oldest = each;
    }
    return oldest;
}

/*
 * Gives a reference to the remembered export that is `wanted`. If there is none, it remembers and
 * gives the stream in `wanted`, if any, whose reference it takes in every case.
 */
static struct stream *recall(struct exports *exports, struct remembered wanted)
{
    struct stream *unused = wanted.stream, *found = NULL;
    pthread_mutex_lock(&exports->mutex);
    struct remembered *place = find_place(exports, &wanted);
    bool is_known =
        place->run == wanted.run && place->rank == wanted.rank && place->version == wanted.version;
    if (!is_known && wanted.stream) {
        unused = place->stream;
        *place = wanted;
    }
    if (is_known || wanted.stream) {
        place->last_use = ++exports->uses;
        found = stream_hold(place->stream);
    }
    pthread_mutex_unlock(&exports->mutex);
    stream_release(unused);
    return found;
}

static int make(struct run *run, int rank, struct stream **stream)
{
    struct plan plan;
    int error = rank == ALL_RANKS ? plan_timeline(&plan, run) : plan_kineto(&plan, run, rank);
    if (error)
        plan_free(&plan);
    return error ?: export_document_create(&plan, stream);
}

static int find_or_make(struct exports *exports, struct run *run, int rank, struct stream **stream)
{
    struct remembered wanted = {
        .run = run,
        .rank = rank,
        .version = rank == ALL_RANKS ? run_version(run) : run_rank_version(run, rank),
    };
    if ((*stream = recall(exports, wanted)))
        return 0;

    /* A log can still rotate away in the moment before it is pinned. */
    int error = -ESTALE;
    for (int tries = 0; error == -ESTALE && tries < TRIES; tries++)
        error = make(run, rank, &wanted.stream);
    if (!error)
        *stream = recall(exports, wanted);
    return error;
}

int exports_timeline(struct exports *exports, struct run *run, struct stream **stream)
{
    return find_or_make(exports, run, ALL_RANKS, stream);
}

int exports_kineto(struct exports *exports, struct run *run, int rank, struct stream **stream)
{
    return rank < 0 ? -ENOENT : find_or_make(exports, run, rank, stream);
}
