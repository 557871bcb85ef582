/* Text that is whole in memory, as streams. */
#pragma once

#include "formats/run.h"

/* Takes over `text`, even if it fails, and gives the first reference to a final stream of it. */
int fixed_text_create(struct buffer *text, struct stream **stream);

/*
 * The log and ranks' dumps grow at the end, and now and then lose their start. A stream's bytes may
 * not change, so then it stops and a new one takes over. This remembers the current ones, of the
 * log and of one run's dumps, so that tail -f can follow them. Any thread may call.
 */
struct rolling_texts;

int rolling_texts_create(struct rolling_texts **texts);
void rolling_texts_destroy(struct rolling_texts *texts);

/* Each gives a reference. */
int rolling_texts_log(struct rolling_texts *texts, struct stream **stream);
int rolling_texts_dumps(struct rolling_texts *texts, struct run *run, int rank,
                        struct stream **stream);
