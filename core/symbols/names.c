#include "symbols/names.h"

#include "base/file.h"
#include "store/block.h"
#include "symbols/owner.h"
#include "symbols/source.h"

struct names_entry {
    uint64_t key;
    uint32_t first; /* row */
    uint32_t count;
};

static const struct header file_header = {.kind = FILE_NAMES};

struct code_address code_address_of_site(const struct snapshot *snapshot,
                                         const struct snapshot_site *site)
{
    return (struct code_address){
        .object = snapshot_text(snapshot, site->binary),
        .build_id = snapshot_text(snapshot, site->build_id),
        .offset = site->offset,
    };
}

/* A return address may be on the next line already; the byte before it is in the call. */
static uint64_t instruction(const struct code_address *address)
{
    return address->offset - !address->exact;
}

/* One binary can have several paths, so its build names it where it can. */
static uint64_t key_of(const struct code_address *address)
{
    const char *name = *address->build_id ? address->build_id : address->object;
    return table_key(name, strlen(name), instruction(address));
}

bool names_have(const struct names *names, const struct code_address *address)
{
    return TABLE_FIND(&names->index, struct names_entry, key_of(address));
}

static void put_frame(struct snapshot *out, const struct code_address *address,
                      struct stack_frame frame, const char *function, const char *file)
{
    frame.function = snapshot_add_text(out, function);
    frame.file = snapshot_add_text(out, file);
    frame.object = snapshot_add_text(out, address->object);
    frame.build_id = snapshot_add_text(out, address->build_id);
    frame.offset = address->offset;
    frame.flags = (uint16_t)((frame.flags & FRAME_INLINED) | (address->exact ? FRAME_EXACT : 0));
    snapshot_add(out, SNAPSHOT_FRAMES, &frame);
}

static void copy_frames(struct snapshot *out, const struct code_address *address,
                        const struct snapshot *from, uint32_t first, uint32_t count)
{
    const struct stack_frame *frame;
    for (uint32_t i = 0; i < count && (frame = snapshot_row(from, SNAPSHOT_FRAMES, first + i)); i++)
        put_frame(out, address, *frame, snapshot_text(from, frame->function),
                  snapshot_text(from, frame->file));
}

/* The caller adds the address's `count` frames next. */
static void add_entry(struct names *names, const struct code_address *address, size_t count)
{
    struct names_entry *entry = TABLE_ADD(&names->index, struct names_entry, key_of(address));
    if (entry) {
        entry->first = snapshot_count(&names->known, SNAPSHOT_FRAMES) + 1;
        entry->count = (uint32_t)count;
    }
}

void names_learn(struct names *names, const struct code_address *address, struct object *object)
{
    enum code_owner owner = owner_of_object(address->object);
    struct source_position positions[SOURCE_INLINE_LIMIT];
    size_t count = source_find(object, instruction(address),
                               owner == CODE_USER || owner == CODE_PACKAGE, positions);
    add_entry(names, address, count);
    for (size_t i = 0; i < count; i++) {
        const char *file = positions[i].file ?: "";
        struct stack_frame frame = {
            .line = *file ? (uint32_t)positions[i].line : 0,
            .owner = (uint16_t)owner_of_native(names->own, address->object, file,
                                               positions[i].function.text),
            .flags = i + 1 < count ? FRAME_INLINED : 0,
        };
        put_frame(&names->known, address, frame, positions[i].function.text, file);
    }
}

void names_put_frames(const struct names *names, const struct code_address *address,
                      struct snapshot *out)
{
    const struct names_entry *entry =
        TABLE_FIND(&names->index, struct names_entry, key_of(address));
    if (entry) {
        copy_frames(out, address, &names->known, entry->first, entry->count);
    } else {
        struct stack_frame frame = {
            .owner = (uint16_t)owner_of_native(names->own, address->object, "", "")};
        put_frame(out, address, frame, "", "");
    }
}

void names_put_python(const struct names *names, const char *file, uint32_t line,
                      const char *function, struct snapshot *out)
{
    struct stack_frame frame = {
        .line = line,
        .owner = (uint16_t)owner_of_python(names->own, file),
        .flags = FRAME_PYTHON,
    };
    frame.function = snapshot_add_text(out, function);
    frame.file = snapshot_add_text(out, file);
    snapshot_add(out, SNAPSHOT_FRAMES, &frame);
}

static struct code_address address_of_frame(const struct snapshot *snapshot,
                                            const struct stack_frame *frame)
{
    return (struct code_address){
        .object = snapshot_text(snapshot, frame->object),
        .build_id = snapshot_text(snapshot, frame->build_id),
        .offset = frame->offset,
        .exact = frame->flags & FRAME_EXACT,
    };
}

static void read_block(struct names *names, const struct snapshot *block)
{
    const struct stack_frame *frame;
    for (uint32_t first = 1, row = 1; (frame = snapshot_row(block, SNAPSHOT_FRAMES, row)); row++) {
        if (frame->flags & FRAME_INLINED)
            continue;
        struct code_address address = address_of_frame(block, frame);
        uint32_t count = MIN(row + 1 - first, SOURCE_INLINE_LIMIT);
        if (!names_have(names, &address)) {
            add_entry(names, &address, count);
            copy_frames(&names->known, &address, block, first, count);
        }
        first = row + 1;
    }
}

void names_read(struct names *names, int fd)
{
    struct header header;
    if (!names->file_offset && header_read(fd, FILE_NAMES, &header))
        return;
    struct block_reader reader = {
        .from = WHOLE_FILE(fd),
        .file = &file_header,
        .offset = names->file_offset ?: sizeof(header),
    };
    for (struct block block; block_read(&reader, &block) > 0;) {
        struct snapshot frames = {0};
        if (block.kind == BLOCK_NAMES && !snapshot_decode(&frames, block.payload, block.size))
            read_block(names, &frames);
        snapshot_free(&frames);
    }
    names->file_offset = reader.offset;
    names->stored = snapshot_count(&names->known, SNAPSHOT_FRAMES);
    block_reader_free(&reader);
}

int names_write(struct names *names, int fd)
{
    struct snapshot fresh = {0};
    const struct stack_frame *frame;
    uint32_t row = names->stored + 1;
    for (; (frame = snapshot_row(&names->known, SNAPSHOT_FRAMES, row)); row++) {
        struct code_address address = address_of_frame(&names->known, frame);
        copy_frames(&fresh, &address, &names->known, row, 1);
    }
    if (row == names->stored + 1)
        return 0;

    struct buffer block = {0};
    uint64_t offset = names->file_offset ?: sizeof(file_header);
    size_t start = block_start(&block);
    int error = snapshot_encode(&fresh, &block);
    block_finish(&block, start, BLOCK_NAMES, &file_header, offset);
    error = error ?: file_write(fd, block.data, block.size, offset);
    if (!error && !names->file_offset)
        error = header_commit(fd, file_header);
    if (!error) {
        names->file_offset = offset + block.size;
        names->stored = row - 1;
    }
    buffer_free(&block);
    snapshot_free(&fresh);
    return error;
}

void names_free(struct names *names)
{
    snapshot_free(&names->known);
    table_free(&names->index);
    *names = (struct names){0};
}
