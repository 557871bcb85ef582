/* The text of status and status.json. */
#pragma once

#include "views/survey.h"

int status_text(const struct survey *survey, struct buffer *out);
int status_json(const struct survey *survey, struct buffer *out);
