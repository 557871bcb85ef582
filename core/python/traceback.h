/*
 * Reads a worker's traceback out of an exception's message.
 *
 * An exception cannot take its frames to another process. So PyTorch's DataLoader, multiprocessing
 * and concurrent.futures print them in the worker, and raise that text again in its parent.
 */
#pragma once

#include "base/buffer.h"

typedef void python_line_visitor(const char *file, uint32_t line, const char *function,
                                 void *context);

/*
 * If `message` has a worker's traceback, visits its frames, outermost first, and replaces `text`
 * with such as "KeyError: 'a' (in DataLoader worker process 0)". Returns whether it has.
 */
bool python_traceback_of_worker(const char *message, struct buffer *text,
                                python_line_visitor *visit, void *context);
