/*
 * An index maps the text of one segment to the blocks of its log, without keeping any of the text.
 *
 * It marks a place about every PAGE_TEXT_SIZE bytes. A mark has a hash of all the blocks before it,
 * so whoever reads them again can tell that they are the same.
 */
#pragma once

#include "formats/native/render.h"

struct index_mark {
    uint64_t log;  /* the offset of a block */
    uint64_t text; /* the offset of its first line */
    uint64_t hash;
};

#define MARK_START ((struct index_mark){.log = sizeof(struct header)})

/* Start it with index_init. */
struct index {
    struct index_mark end;
    uint64_t events;  /* its lines, less the gaps */
    uint64_t skipped; /* the events that those stand for */
    uint64_t repaired;
    struct buffer marks;        /* of struct index_mark, between MARK_START and `end` */
    struct buffer type_blocks;  /* of uint64_t: the offset of each BLOCK_TYPES */
    struct templates templates; /* from those, while more may be added */
};

void index_init(struct index *index);
void index_free(struct index *index);

/* Takes in every valid block from `index->end` on. Returns -EBADMSG if one is malformed. */
int index_extend(struct index *index, struct block_reader *reader);

/* Frees what only index_extend needs, which is then not to be called again. */
void index_finish(struct index *index);

/* Reads all the blocks again. Returns -ESTALE if they are not the same. */
int index_verify(const struct index *index, struct block_reader *reader);

/* The marks around `offset`, which is below `index->end.text`. */
void index_find(const struct index *index, uint64_t offset, struct index_mark *from,
                struct index_mark *to);

/* Appends the lines between two marks. Returns -ESTALE if the blocks are not the same. */
int index_print(struct block_reader *reader, const struct templates *templates,
                struct index_mark from, struct index_mark to, struct buffer *out);
