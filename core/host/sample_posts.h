/*
 * The folder, beside the spools, in which one run's ranks on one host post their samples.
 *
 * Each rank's sampler replaces its own post every few seconds. Now and then one of them delivers
 * all the posts to the host's file in the run: less often the larger the job is, so that SOURCE has
 * the same light load from any. The last to leave delivers them once more, and removes the folder.
 * If all were killed, whoever seals their ranks does.
 */
#pragma once

#include "host/spools.h"

#define SAMPLE_POSTS_SUFFIX ".samples"

struct sample_posts {
    int run;
    int folder; /* -1 if there can be none, so that the rank delivers for itself */
    struct spool_path path;
    int rank, job_size;
    uint64_t id;          /* of the host's file */
    int64_t delivered_at; /* without a folder: in Unix time */
};

/* `run` is at `run_path`, and stays the caller's. `job_size` is 0 if it is not known. */
void sample_posts_join(struct sample_posts *posts, int run, const char *run_path,
                       const struct state_file *rank, int job_size);

/* Posts what samples_encode gave. */
int sample_posts_put(const struct sample_posts *posts, const struct buffer *encoded);

/* Delivers the host's posts if that is due. `encoded` is what the rank has last put. */
int sample_posts_deliver(struct sample_posts *posts, const struct buffer *encoded);

/* Posts for the last time. If `is_awaited`, a small job's are delivered though others stay. */
int sample_posts_leave(struct sample_posts *posts, const struct buffer *encoded, bool is_awaited);

/* Unless a sampler still uses the folder, these deliver what is in it and remove it. */
void sample_posts_settle(int run, const struct identity *identity);
void sample_posts_settle_orphan(int dir, const char *name);
