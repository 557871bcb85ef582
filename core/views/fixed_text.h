/* A stream of text that is whole in memory. */
#pragma once

#include "formats/stream.h"

/* Takes over `text`, even if it fails, and gives the first reference to a final stream of it. */
int fixed_text_create(struct buffer *text, struct stream **stream);
