/* Says what a file is when it is no trace that rankfs reads, and what its user can do about it. */
#pragma once

#include "json/walk.h"

/*
 * `start` is the file's first bytes, inflated if it is gzip, with zeros after them. Both give a
 * constant. The first knows only encodings, archives and the like, and else gives NULL.
 */
const char *unrecognized_container(struct json_span start);
const char *unrecognized_reason(struct json_span start);
