/*
 * Finds landmarks in JSON that is damaged or seen from the middle, where quotes cannot be trusted.
 */
#pragma once

#include "json/compact.h"

/* Whether `key` is in a list that ends with NULL. A NULL list is empty. */
bool json_key_listed(struct json_span key, const char *const *keys);

/* Reads a short, plain `"key":` at `text`. `*value` is where its value starts. */
enum json_result json_read_key(const char *text, const char *end, struct json_span *key,
                               const char **value);

/* JSON_WHOLE if the object at `text` has one of `keys`, JSON_INVALID if not, or JSON_CUT. */
enum json_result json_has_key(const char *text, const char *end, const char *const *keys);

/*
 * Finds the first object after `text` that may be an element of an array and has one of `keys`.
 * If there is none so far, returns false with `*found` where one might yet start.
 */
bool json_search_object(const char *text, const char *end, const char *const *keys,
                        const char **found);

/* The first key after `text` that follows a comma or starts a line, or NULL. */
const char *json_search_key(const char *text, const char *end);

/*
 * The first `]` after `text` that nothing after `text` opened, and that is followed by just the
 * rest of a document: by nothing if that is `bare`, else by members and a brace. Or NULL.
 */
const char *json_search_array_end(const char *text, const char *end, bool bare);
