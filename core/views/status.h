/* The text of status, status.json and runs. */
#pragma once

#include "views/survey.h"

int status_text(const struct survey *survey, struct buffer *out);
int status_json(const struct survey *survey, struct buffer *out);

/* `shown` may be NULL. */
int status_runs(struct source *source, const struct run *shown, struct buffer *out);
