/*
 * The log and ranks' dumps as streams, so that tail -f can follow them.
 *
 * Their text grows at the end, and now and then loses its start. A stream's bytes may not change,
 * so then it stops and a new one takes over.
 */
#pragma once

#include "formats/run.h"

/* Remembers the current streams: the log's, and those of one run's dumps. Any thread may call. */
struct rolling_texts;

int rolling_texts_create(struct rolling_texts **texts);
void rolling_texts_destroy(struct rolling_texts *texts);

/* Each gives a reference. */
int rolling_texts_log(struct rolling_texts *texts, struct stream **stream);
int rolling_texts_dumps(struct rolling_texts *texts, struct run *run, int rank,
                        struct stream **stream);
