/*
 * What rankfs-run does for one rank: it takes its stacks, names its sites, and seals it.
 *
 * The rank may be rankfs-run's own child, or any process beneath a launcher or a script.
 */
#pragma once

#include "protocol/channel.h"
#include "supervisor/child.h"
#include "supervisor/rank_record.h"

/* Takes a NOTICE_OPENED, and the descriptor that came with it. NULL if memory ran out. */
struct supervised *supervised_create(pid_t pid, struct received *opened, struct binaries *binaries);
void supervised_destroy(struct supervised *rank);

/* Sees to it that the rank is sealed even if this process is killed along with it. */
void supervised_start_backup(struct supervised *rank);

/* Each takes a notice of that kind. */
void supervised_want_stacks(struct supervised *rank, const struct notice *notice);
void supervised_note_closed(struct supervised *rank, const struct notice *notice);

/* Its connection has ended, so its trace is closed or the process is ending. */
void supervised_note_disconnected(struct supervised *rank, const struct child *child,
                                  int64_t unix_time);

/*
 * Reaps its workers, and starts the work that is due. Returns the time at which to call it again,
 * if nothing happens before. `others` are all ranks.
 */
int64_t supervised_work(struct supervised *rank, const struct child *child,
                        struct supervised_list *others);

/* Notices what the rank cannot tell. Call it every `interval`. */
void supervised_look(struct supervised *rank, int64_t interval);

/* Whether one of its workers is running. */
bool supervised_is_busy(const struct supervised *rank);
