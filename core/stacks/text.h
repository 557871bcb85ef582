/* One rank's stacks as text, with what is seldom of interest folded away. */
#pragma once

#include "store/stacks.h"

/*
 * Appends indented lines that are safe on a terminal. With `doings_differ`, it says that what a
 * thread is blocked on is only an example for the ranks that share these stacks.
 */
void stacks_put_text(struct buffer *out, const struct snapshot *stacks, bool doings_differ);
