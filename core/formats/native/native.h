/* What a run of FORMAT_RANKFS offers beyond struct run: ranks' snapshots, dumps and settings. */
#pragma once

#include "formats/native/observation.h"
#include "store/crash.h"
#include "store/dumps.h"
#include "store/samples.h"

struct source;

/* Whether the run, of any format, is of a job that was only watched, by rankfs-run --attach. */
bool native_is_attached(struct run *run);

/*
 * Looks at a rank. Fills a zeroed `snapshot` with what it waits for, and a zeroed `profile` with
 * its totals; the caller frees both, either way. Both may be NULL, or just the second. For many
 * ranks, pass.h is quicker.
 */
int native_observe(struct run *run, int rank, struct observation *seen, struct snapshot *snapshot,
                   struct snapshot *profile);

/* How long an unproven rank takes to settle. A tool that looks only once waits this long. */
#define NATIVE_SETTLE_TIME (6 * SECOND)

/* Changes whenever the rank's FILE_DUMPS or FILE_STACKS does, and is 0 while it has none. */
uint64_t native_version(struct run *run, int rank, enum file_kind kind);

/* Of the run's folder, which changes whenever a host's samples do. */
int native_stat_folder(struct run *run, struct stat *status);

/* As stacks_visit. */
int native_stacks(struct run *run, int rank, int (*visit)(struct snapshot *stacks, void *context),
                  void *context);

/* As stacks_read_latest. */
int native_latest_stacks(struct run *run, int rank, struct snapshot *stacks);

/* As samples_visit, host by host, and once for each rank. */
int native_samples(struct run *run, enum samples_detail detail, samples_visitor *visit,
                   void *context);

/* Opens, to read, the names that the ranks of `host` have stored. */
int native_open_names(struct run *run, const char *host);

/* As dumps_visit, with the host and the pid filled in. */
int native_dumps(struct run *run, int rank, dump_visitor *visit, void *context);

/*
 * Settings go to `run` while any of its ranks is live, and else are kept for the next run to start.
 * `run` is NULL where the source has no run yet.
 */

/* Returns -EINVAL for a bad value, and -EROFS where the source may not be written. */
int native_setting_write(struct source *source, struct run *run, enum setting setting,
                         const char *value);

/* Appends the value in force, without a newline. A dump has none. */
int native_setting_read(struct source *source, struct run *run, enum setting setting,
                        struct buffer *value);

/* What the run's control file sets, whether or not a rank still lives. The rest is unset. */
struct settings native_run_settings(struct run *run);

/* Appends the path, below the source's folder, that a write would change or create now. */
void native_setting_path(struct run *run, struct buffer *path);

/* Counts the live ranks, and those of them that have taken the last write. */
int native_settings_applied(struct run *run, int *applied, int *live);
