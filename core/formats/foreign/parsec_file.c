#include "formats/foreign/parsec_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "json/write.h"

#define MAGIC "#PARSEC BINARY PROFILE \f"
#define BYTE_ORDER_MARK UINT64_C(0x0123456789abcdef)
#define NO_BLOCK UINT64_MAX
#define HAS_PAYLOAD 1

/* Where each field of each record starts. */
enum {
    HEADER_MAGIC = 8,
    HEADER_BYTE_ORDER = 40,
    HEADER_BLOCK_SIZE = 48,
    HEADER_RUN = 52,
    HEADER_DICTIONARY_COUNT = 180,
    HEADER_DICTIONARY = 184,
    HEADER_INFO_COUNT = 192,
    HEADER_INFOS = 200,
    HEADER_RANK = 208,
    HEADER_THREAD_COUNT = 212,
    HEADER_THREADS = 216,

    BLOCK_SELF = 0,
    BLOCK_NEXT = 8,
    BLOCK_RECORDS = 16,
    BLOCK_TYPE = 24,
    BLOCK_DATA = 25,

    TYPE_NAME = 0,
    TYPE_COLOR = 64,
    TYPE_CONVERTOR_SIZE = 192,
    TYPE_PAYLOAD_SIZE = 196,
    TYPE_CONVERTOR = 200,

    INFO_KEY_SIZE = 0,
    INFO_VALUE_SIZE = 4,
    INFO_KEY = 8,

    THREAD_EVENTS = 8,
    THREAD_NAME = 16,
    THREAD_FIRST_BLOCK = 144,
    THREAD_INFO_COUNT = 152,
    THREAD_INFOS = 156,

    EVENT_KEY = 0,
    EVENT_FLAGS = 2,
    EVENT_TASKPOOL = 4,
    EVENT_ID = 8,
    EVENT_TIME = 16,
    EVENT_PAYLOAD = 24,
};

/* Unused bytes after a dictionary entry or an info. */
#define ENTRY_PADDING 3

enum block_type {
    BLOCK_OF_EVENTS = 1,
    BLOCK_OF_DICTIONARY,
    BLOCK_OF_THREADS,
    BLOCK_OF_INFOS,
};

static uint32_t get32(const struct parsec_header *header, const char *data)
{
    return (uint32_t)parsec_number(data, sizeof(uint32_t), header->swapped);
}

static uint64_t get64(const struct parsec_header *header, const char *data)
{
    return parsec_number(data, sizeof(uint64_t), header->swapped);
}

bool parsec_header_parse(const char *data, size_t size, struct parsec_header *header)
{
    *header = (struct parsec_header){0};
    if (size < PARSEC_HEADER_SIZE || get64(header, data) != 0)
        return false;
    header->swapped = get64(header, data + HEADER_BYTE_ORDER) != BYTE_ORDER_MARK;
    if (get64(header, data + HEADER_BYTE_ORDER) != BYTE_ORDER_MARK)
        return false;

    header->finished = !memcmp(data + HEADER_MAGIC, MAGIC, strlen(MAGIC));
    header->block_size = get32(header, data + HEADER_BLOCK_SIZE);
    header->rank = (int32_t)get32(header, data + HEADER_RANK);
    memcpy(header->run, data + HEADER_RUN, sizeof(header->run) - 1);
    header->dictionary.count = get32(header, data + HEADER_DICTIONARY_COUNT);
    header->dictionary.first_block = get64(header, data + HEADER_DICTIONARY);
    header->infos.count = get32(header, data + HEADER_INFO_COUNT);
    header->infos.first_block = get64(header, data + HEADER_INFOS);
    header->threads.count = get32(header, data + HEADER_THREAD_COUNT);
    header->threads.first_block = get64(header, data + HEADER_THREADS);
    return true;
}

static int damaged(struct parsec_file *file, uint64_t offset, const char *what)
{
    snprintf(file->why, sizeof(file->why), "damaged at byte %" PRIu64 ": %s", offset, what);
    return -EINVAL;
}

static int damaged_record(struct parsec_file *file, const struct parsec_chain *chain,
                          const char *what)
{
    return damaged(file, chain->offset + chain->position, what);
}

/* Reads as much of the block at `offset` as the file has. */
static int read_block(struct parsec_file *file, struct buffer *block, uint64_t offset)
{
    block->size = 0;
    char *data = buffer_reserve(block, file->header.block_size);
    if (!data)
        return -ENOMEM;
    ssize_t size = file->read(file->context, data, file->header.block_size, offset);
    block->size = (size_t)MAX(size, 0);
    return size < 0 ? (int)size : 0;
}

/*
 * Fails if the block was met before. Only blocks in the file get here, so the bitmap stays small.
 */
static int visit_block(struct parsec_file *file, uint64_t offset)
{
    uint64_t number = offset / file->header.block_size;
    if (number / 8 >= file->visited.size) {
        size_t extra = number / 8 + 1 - file->visited.size;
        char *bits = buffer_reserve(&file->visited, extra);
        if (!bits)
            return -ENOMEM;
        memset(bits, 0, extra);
        file->visited.size += extra;
    }
    uint8_t *byte = (uint8_t *)file->visited.data + number / 8;
    uint8_t bit = (uint8_t)(1 << number % 8);
    if (*byte & bit)
        return damaged(file, offset, "a chain of blocks runs in a loop");
    *byte |= bit;
    return 0;
}

static int chain_advance(struct parsec_file *file, struct parsec_chain *chain)
{
    const struct parsec_header *header = &file->header;
    uint64_t offset = chain->next;
    if (offset == NO_BLOCK)
        return damaged(file, chain->offset, "a chain of blocks ends before its last record");
    if (!offset || offset > INT64_MAX / 2 || offset % header->block_size)
        return damaged(file, chain->offset, "a link leads to no block");
    if (chain->type != BLOCK_OF_EVENTS && chain->bytes > PARSEC_TABLE_LIMIT) {
        snprintf(file->why, sizeof(file->why), "a table is past the size limit of %d MiB",
                 PARSEC_TABLE_LIMIT >> 20);
        return -EINVAL;
    }
    int error = read_block(file, &chain->block, offset);
    if (error || chain->block.size < BLOCK_DATA)
        return error ? error : -EAGAIN;

    const char *data = chain->block.data;
    if (get64(header, data + BLOCK_SELF) != offset || (uint8_t)data[BLOCK_TYPE] != chain->type)
        return damaged(file, offset, "the block does not belong to its chain");
    if (chain->type == BLOCK_OF_EVENTS && (error = visit_block(file, offset)))
        return error;
    chain->offset = offset;
    chain->next = get64(header, data + BLOCK_NEXT);
    chain->records = get64(header, data + BLOCK_RECORDS);
    chain->position = BLOCK_DATA;
    chain->bytes += header->block_size;
    return 0;
}

/* Checks that the block in hand has `size` bytes at the position. */
static int chain_need(struct parsec_file *file, struct parsec_chain *chain, uint64_t size)
{
    if (chain->position + size > file->header.block_size)
        return damaged_record(file, chain, "a record runs past the end of its block");
    return chain->position + size > chain->block.size ? -EAGAIN : 0;
}

/* Goes on to a block that has a record left, and makes sure of the record's first `size` bytes. */
static int chain_record(struct parsec_file *file, struct parsec_chain *chain, size_t size)
{
    int error = 0;
    while (!error && !chain->records)
        error = chain_advance(file, chain);
    return error ? error : chain_need(file, chain, size);
}

static const char *chain_data(const struct parsec_chain *chain)
{
    return chain->block.data + chain->position;
}

static int read_type(struct parsec_file *file, struct parsec_chain *chain, struct buffer *types)
{
    int error = chain_record(file, chain, TYPE_CONVERTOR);
    if (error)
        return error;
    uint64_t convertor_size = get32(&file->header, chain_data(chain) + TYPE_CONVERTOR_SIZE);
    uint32_t payload_size = get32(&file->header, chain_data(chain) + TYPE_PAYLOAD_SIZE);
    if ((error = chain_need(file, chain, TYPE_CONVERTOR + convertor_size)))
        return error;

    struct parsec_type type = {0};
    memcpy(type.name, chain_data(chain) + TYPE_NAME, sizeof(type.name) - 1);
    memcpy(type.color, chain_data(chain) + TYPE_COLOR, sizeof(type.color) - 1);
    char *convertor = strndup(chain_data(chain) + TYPE_CONVERTOR, convertor_size);
    error = convertor ? parsec_payload_describe(&type.payload, convertor, payload_size) : -ENOMEM;
    free(convertor);
    buffer_append(types, &type, sizeof(type));
    if (types->failed)
        parsec_payload_free(&type.payload);
    chain->position += TYPE_CONVERTOR + convertor_size + ENTRY_PADDING;
    chain->records--;
    return error ? error : buffer_error(types);
}

/* Appends the rest of a global info's value, which fills the blocks that follow. */
static int read_continued_value(struct parsec_file *file, struct parsec_chain *chain, size_t size,
                                struct buffer *value)
{
    while (size) {
        size_t part = MIN(size, file->header.block_size - BLOCK_DATA);
        int error = chain_advance(file, chain);
        if (error || (error = chain_need(file, chain, part)))
            return error;
        buffer_append(value, chain_data(chain), part);
        chain->position += part;
        size -= part;
    }
    return buffer_error(value);
}

/* Adds the info at the position to `json`, an object that is not closed yet. */
static int read_info(struct parsec_file *file, struct parsec_chain *chain, struct buffer *json)
{
    int error = chain_need(file, chain, INFO_KEY);
    if (error)
        return error;
    size_t key_size = get32(&file->header, chain_data(chain) + INFO_KEY_SIZE);
    size_t value_size = get32(&file->header, chain_data(chain) + INFO_VALUE_SIZE);
    size_t used = chain->position + INFO_KEY + key_size + ENTRY_PADDING;
    size_t part = value_size;
    if (chain->type == BLOCK_OF_INFOS && used <= file->header.block_size)
        part = MIN(value_size, file->header.block_size - used);
    if ((error = chain_need(file, chain, INFO_KEY + key_size + part)))
        return error;

    struct buffer value = {0};
    json_put_comma(json);
    text_put_json(json, chain_data(chain) + INFO_KEY, key_size);
    buffer_putc(json, ':');
    buffer_append(&value, chain_data(chain) + INFO_KEY + key_size, part);
    chain->position = used + part;
    error = read_continued_value(file, chain, value_size - part, &value);
    text_put_json(json, buffer_string(&value), value.size);
    buffer_free(&value);
    return error ? error : buffer_error(json);
}

static int read_global_info(struct parsec_file *file, struct parsec_chain *chain,
                            struct buffer *json)
{
    int error = chain_record(file, chain, INFO_KEY);
    if (error)
        return error;
    chain->records--; /* now, since its value may lead on to another block */
    return read_info(file, chain, json);
}

static int read_thread(struct parsec_file *file, struct parsec_chain *chain, struct buffer *threads)
{
    int error = chain_record(file, chain, THREAD_INFOS);
    if (error)
        return error;
    struct parsec_thread thread = {
        .events = get64(&file->header, chain_data(chain) + THREAD_EVENTS),
        .first_block = get64(&file->header, chain_data(chain) + THREAD_FIRST_BLOCK),
    };
    memcpy(thread.name, chain_data(chain) + THREAD_NAME, sizeof(thread.name) - 1);
    uint32_t infos = get32(&file->header, chain_data(chain) + THREAD_INFO_COUNT);
    chain->position += THREAD_INFOS;
    chain->records--;

    buffer_putc(&thread.infos, '{');
    for (uint32_t i = 0; i < infos && !error; i++)
        error = read_info(file, chain, &thread.infos);
    buffer_putc(&thread.infos, '}');
    buffer_append(threads, &thread, sizeof(thread));
    if (threads->failed)
        buffer_free(&thread.infos);
    return error ? error : buffer_error(threads);
}

typedef int record_reader(struct parsec_file *file, struct parsec_chain *chain, struct buffer *out);

static int read_table(struct parsec_file *file, struct parsec_table table, enum block_type type,
                      record_reader *read_record, struct buffer *out)
{
    struct parsec_chain chain = {.type = (uint8_t)type, .next = table.first_block};
    int error = 0;
    for (uint32_t i = 0; i < table.count && !error; i++)
        error = read_record(file, &chain, out);
    buffer_free(&chain.block);
    return error;
}

int parsec_file_open(struct parsec_file *file)
{
    const struct parsec_header *header = &file->header;
    if (header->block_size < PARSEC_HEADER_SIZE || header->block_size > PARSEC_BLOCK_LIMIT) {
        snprintf(file->why, sizeof(file->why),
                 "its block size of %" PRIu32 " is outside the limits of %d bytes and %d MiB",
                 header->block_size, PARSEC_HEADER_SIZE, PARSEC_BLOCK_LIMIT >> 20);
        return -EINVAL;
    }
    int error = read_table(file, header->dictionary, BLOCK_OF_DICTIONARY, read_type, &file->types);
    if (!error)
        error = read_table(file, header->threads, BLOCK_OF_THREADS, read_thread, &file->threads);
    return error;
}

void parsec_file_close(struct parsec_file *file)
{
    for (size_t i = 0; i < BUFFER_COUNT(&file->types, struct parsec_type); i++)
        parsec_payload_free(&BUFFER_ITEMS(&file->types, struct parsec_type)[i].payload);
    for (size_t i = 0; i < BUFFER_COUNT(&file->threads, struct parsec_thread); i++)
        buffer_free(&BUFFER_ITEMS(&file->threads, struct parsec_thread)[i].infos);
    buffer_free(&file->types);
    buffer_free(&file->threads);
    buffer_free(&file->visited);
    buffer_free(&file->chain.block);
}

int parsec_file_infos(struct parsec_file *file, struct buffer *json)
{
    buffer_putc(json, '{');
    int error = read_table(file, file->header.infos, BLOCK_OF_INFOS, read_global_info, json);
    buffer_putc(json, '}');
    return error ? error : buffer_error(json);
}

static int read_event(struct parsec_file *file, struct parsec_event *event)
{
    const struct parsec_header *header = &file->header;
    struct parsec_chain *chain = &file->chain;
    int error = chain_record(file, chain, EVENT_PAYLOAD);
    if (error)
        return error;
    const char *data = chain_data(chain);
    uint64_t key = parsec_number(data + EVENT_KEY, sizeof(uint16_t), header->swapped);
    if (key / 2 >= BUFFER_COUNT(&file->types, struct parsec_type))
        return damaged_record(file, chain, "an event's key is not in the dictionary");
    *event = (struct parsec_event){
        .thread = file->thread,
        .type = BUFFER_ITEMS(&file->types, struct parsec_type) + key / 2,
        .ends = key % 2,
        .flags = (uint16_t)parsec_number(data + EVENT_FLAGS, sizeof(uint16_t), header->swapped),
        .taskpool = get32(header, data + EVENT_TASKPOOL),
        .id = get64(header, data + EVENT_ID),
        .time = get64(header, data + EVENT_TIME),
    };
    if (event->time > INT64_MAX)
        return damaged_record(file, chain, "an event's time is out of range");

    size_t size = EVENT_PAYLOAD;
    if (event->flags & HAS_PAYLOAD) {
        size += event->type->payload.size;
        if ((error = chain_need(file, chain, size)))
            return error;
        event->payload = chain_data(chain) + EVENT_PAYLOAD;
    }
    chain->position += size;
    chain->records--;
    file->events++;
    return 1;
}

int parsec_file_next(struct parsec_file *file, struct parsec_event *event)
{
    struct parsec_chain *chain = &file->chain;
    for (; file->thread < BUFFER_COUNT(&file->threads, struct parsec_thread); file->thread++) {
        const struct parsec_thread *thread =
            BUFFER_ITEMS(&file->threads, struct parsec_thread) + file->thread;
        if (!chain->type)
            *chain = (struct parsec_chain){
                .type = BLOCK_OF_EVENTS, .next = thread->first_block, .block = chain->block};
        if (file->events < thread->events)
            return read_event(file, event);
        file->events = 0;
        chain->type = 0;
    }
    return 0;
}
