/* Tells a file's format by its content, and reads as much of it as says whose it is. */
#pragma once

#include "formats/foreign/reader.h"

struct probe_request {
    const char *name;   /* without its folder */
    enum format format; /* the one that the user chose, or FORMAT_AUTO */
    bool chosen;        /* the user chose this file too */
    bool hasty;         /* spend little on facts that follow the events */
};

struct file_probe {
    const struct reader *reader; /* NULL if it is not known to be a trace */
    const char *why_not;         /* a constant */
    bool undecided;              /* it is too short or too damaged to tell */
    struct facts facts;
    int64_t start_time; /* of its first event, or 0 */
};

int probe_file(int fd, uint64_t size, const struct probe_request *request,
               struct file_probe *probe);
