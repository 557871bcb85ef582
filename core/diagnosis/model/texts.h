/* Keeps one copy of each text, so that many ranks can share it and equal texts are one pointer. */
#pragma once

#include "base/table.h"

/* Longer texts are cut, as no sentence has room for more. A crash's whole text fits. */
#define TEXT_LIMIT 1024

/* Zeroed, it is empty. */
struct texts {
    struct table copies;
};

/* Each gives a copy that lasts until texts_free. If memory runs out, it gives "". */
const char *texts_keep(struct texts *texts, const char *text);
const char *texts_keep_bytes(struct texts *texts, const char *bytes, size_t size);
const char *texts_format(struct texts *texts, const char *format, ...) PRINTF_LIKE(2);

int texts_error(const struct texts *texts);
void texts_free(struct texts *texts);
