/*
 * Mends what programs write when they print JSON without a JSON library: strings that were never
 * escaped, invalid UTF-8, bare nan and inf, stray commas and values left empty.
 *
 * Valid JSON comes through unchanged. No answer but JSON_CUT depends on where an unfinished text
 * ends, so a file gives the same answers however it arrives.
 */
#pragma once

#include "json/compact.h"

struct json_mender {
    const char *next; /* moves past what was taken */
    const char *end;
    bool unfinished;        /* more text may come after `end` */
    bool brace_may_be_text; /* for a member: `"}` may well be text, and not the object's end */
    bool repaired;          /* set when something had to be changed */

    /* Not for callers. */
    bool saw_end;
    struct buffer *out;
};

/* Takes the object that starts at `next`. */
enum json_result json_mend_object(struct json_mender *mender, struct json_object *object);

/* Takes the member that starts at `next`, as an object with that one member. */
enum json_result json_mend_member(struct json_mender *mender, struct json_object *object);

/*
 * Whether an object lies on several lines and ends in a way that suggests that a string with the
 * text `"}` in it has closed it early. JSON_WHOLE if not, JSON_INVALID if so.
 */
enum json_result json_check_ending(const char *start, const char *stop, const char *end);
