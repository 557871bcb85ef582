/*
 * A stream is one file's bytes: they only grow, and once given they never change.
 *
 * When its source is replaced, a stream stops growing and another, with another id, takes over its
 * name. Reading the old one then gives the old bytes or an error. Every call is safe from any
 * thread, and none waits for the job.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/buffer.h"

struct stream_extent {
    uint64_t size;
    int64_t modified; /* Unix nanoseconds */
    bool final;       /* it will not grow, so it may be cached */
    bool damaged;     /* more should follow, but cannot be read; it is then never final */
};

/* An implementation embeds this. */
struct stream {
    const struct stream_ops *ops;
    uint64_t id; /* never used again in this process */
    atomic_uint references;
};

struct stream_ops {
    /* Catches up with the source. */
    int (*measure)(struct stream *stream, struct stream_extent *extent);

    /* Optional: makes and frees one reader's own state, such as a descriptor or a position. */
    int (*open)(struct stream *stream, void **cursor);
    void (*close)(struct stream *stream, void *cursor);

    /*
     * Gives all `size` bytes, which lie within what `measure` has reported, or fails. Calls with
     * one cursor never overlap.
     */
    int (*read)(struct stream *stream, void *cursor, char *data, size_t size, uint64_t offset);

    /* Optional: see stream_pin. */
    int (*pin)(struct stream *stream);
    void (*unpin)(struct stream *stream);

    void (*destroy)(struct stream *stream);
};

/* Gives the caller the first reference. */
void stream_init(struct stream *stream, const struct stream_ops *ops);
struct stream *stream_hold(struct stream *stream);
void stream_release(struct stream *stream); /* NULL is allowed */
int stream_measure(struct stream *stream, struct stream_extent *extent);

/*
 * Keeps a stream readable even if its writer deletes the file behind it, at the cost of a
 * descriptor. Returns -ENOENT if the file is gone already, and -EMFILE if half of the process's
 * descriptors are pins. Each success is paired with a stream_unpin.
 */
int stream_pin(struct stream *stream);
void stream_unpin(struct stream *stream);

/* One reader of a stream, which it holds while it is open. */
struct stream_reader {
    struct stream *stream;
    pthread_mutex_t mutex; /* guards the rest */
    void *cursor;
    uint64_t known_size;
};

int stream_reader_open(struct stream_reader *reader, struct stream *stream);
void stream_reader_close(struct stream_reader *reader);

/* As pread: short only at the end, which is looked for anew. A damaged stream's end is -EIO. */
ssize_t stream_reader_read(struct stream_reader *reader, void *data, size_t size, uint64_t offset);

/*
 * Calls `visit` with each line that the stream has now, without its newline and followed by a NUL,
 * until it returns other than 0. Returns that value, 0 or a negative errno.
 */
int stream_each_line(struct stream *stream, int (*visit)(char *line, size_t size, void *context),
                     void *context);
