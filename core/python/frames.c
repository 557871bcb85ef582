#include "python/frames.h"

/* The same in every version, once the layout's object_shift is added. */
#define OBJECT_LENGTH 16
#define STRING_STATE 32
#define BYTES_DATA 32

#define STRING_LIMIT 1024
#define STRING_PIECE 256
#define LINE_TABLE_LIMIT (4 << 20)
#define COPY_LIMIT 1024
#define INSTRUCTION_SIZE 2

static void put_character(struct buffer *out, uint32_t character)
{
    /* Python keeps a byte of a path that is not UTF-8 as a lone surrogate. */
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        buffer_putc(out, (char)character);
        return;
    }
    int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    buffer_putc(out, (char)(0xff80U >> following | character >> 6 * following));
    while (following--)
        buffer_putc(out, (char)(0x80 | (character >> 6 * following & 0x3f)));
}

/*
 * A string has 1, 2 or 4 bytes for each character. They follow its head, unless it is a subclass's.
 */
bool python_put_string(const struct python_memory *memory, const struct python_layout *layout,
                       uint64_t string, size_t limit, struct buffer *out)
{
    string += layout->object_shift;
    uint64_t state = python_read_word(memory, string + STRING_STATE) >> layout->string_state_shift;
    size_t left = MIN(python_read_word(memory, string + OBJECT_LENGTH), limit);
    size_t width = state >> 2 & 7;
    bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
    uint64_t next = compact ? string + (ascii ? layout->ascii_data : layout->unicode_data)
                            : python_read_word(memory, string + layout->unicode_data);
    if (!next || !width || width > sizeof(uint32_t))
        return false;
    for (size_t length; (length = MIN(left, STRING_PIECE));
         left -= length, next += length * width) {
        char data[STRING_PIECE * sizeof(uint32_t)];
        if (!memory->read(memory->process, next, data, length * width))
            return false;
        for (size_t i = 0; i < length; i++) {
            uint32_t character = 0;
            memcpy(&character, data + i * width, width);
            put_character(out, character);
        }
    }
    return true;
}

static bool read_string(const struct python_memory *memory, const struct python_layout *layout,
                        uint64_t string, struct buffer *out)
{
    out->size = 0;
    return python_put_string(memory, layout, string, STRING_LIMIT, out);
}

struct line_table {
    const uint8_t *next, *end;
};

/* 3.9: pairs of steps in the offset and the line, each for where a line starts. */
static int64_t line_from_starts(struct line_table table, int64_t line, int64_t offset)
{
    for (; table.end - table.next >= 2 && (offset -= table.next[0]) >= 0; table.next += 2)
        line += (int8_t)table.next[1];
    return line;
}

/* 3.10: pairs of the length of a range and the step to its line, where -128 is no line. */
static int64_t line_from_ranges(struct line_table table, int64_t line, int64_t offset)
{
    for (; table.end - table.next >= 2; table.next += 2) {
        int step = table.next[1] - (table.next[1] > INT8_MAX ? 256 : 0);
        line += step == INT8_MIN ? 0 : step;
        if ((offset -= table.next[0]) < 0)
            return step == INT8_MIN ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, lowest first, and then the sign in the lowest bit. */
static int64_t read_signed(struct line_table *table)
{
    int64_t value = 0;
    bool more = true;
    for (int shift = 0; more && shift < 36 && table->next < table->end; shift += 6) {
        value |= (int64_t)(*table->next & 0x3f) << shift;
        more = *table->next++ & 0x40;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: entries whose first byte alone has its top bit set, then a form and a length. */
static int64_t line_from_locations(struct line_table table, int64_t line, int64_t offset)
{
    enum {
        SAME_LINE = 10, /* the next two are one and two lines on */
        NO_COLUMNS = 13,
        LONG = 14,
        NO_LINE = 15
    };
    while (table.next < table.end) {
        int form = *table.next >> 3 & 15, length = (*table.next & 7) + 1;
        table.next++;
        if (form == NO_COLUMNS || form == LONG)
            line += read_signed(&table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        if ((offset -= (int64_t)length * INSTRUCTION_SIZE) < 0)
            return form == NO_LINE ? 0 : line;
        while (table.next < table.end && !(*table.next & 0x80))
            table.next++;
    }
    return 0;
}

/* In bytes from the code's first instruction. */
static int64_t find_offset(const struct python_memory *memory, const struct python_layout *layout,
                           uint64_t code, uint64_t instruction)
{
    /* Before 3.11 the frame has a number: of bytes in 3.9, and of instructions in 3.10. */
    if (layout->minor < 11)
        return (int64_t)(int32_t)instruction * (layout->minor == 10 ? INSTRUCTION_SIZE : 1);
    uint64_t start = code + layout->code_instructions;
    if (!layout->code_copies)
        return (int64_t)(instruction - start);

    /* The copies are listed after their number. */
    uint64_t size =
        python_read_word(memory, code + layout->object_shift + OBJECT_LENGTH) * INSTRUCTION_SIZE;
    uint64_t copies = python_read_word(memory, code + layout->code_copies);
    for (uint64_t i = 1;
         instruction - start >= size && i <= MIN(python_read_word(memory, copies), COPY_LIMIT); i++)
        start = python_read_word(memory, copies + i * sizeof(start));
    return (int64_t)(instruction - start);
}

uint64_t python_instruction_at(const struct python_layout *layout, uint64_t code, int32_t offset)
{
    if (layout->minor < 11)
        return (uint32_t)(offset / (layout->minor == 10 ? INSTRUCTION_SIZE : 1));
    return code + layout->code_instructions + (uint64_t)(int64_t)offset;
}

static uint32_t find_line(const struct python_memory *memory, const struct python_layout *layout,
                          uint64_t code, uint64_t instruction, int32_t first_line)
{
    int64_t offset = find_offset(memory, layout, code, instruction);
    uint64_t bytes = python_read_word(memory, code + layout->code_lines) + layout->object_shift;
    size_t size = MIN(python_read_word(memory, bytes + OBJECT_LENGTH), LINE_TABLE_LIMIT);
    struct buffer copy = {0};
    int64_t line = first_line;
    if (offset >= 0 && size && buffer_reserve(&copy, size) &&
        memory->read(memory->process, bytes + BYTES_DATA, copy.data, size)) {
        struct line_table table = {(uint8_t *)copy.data, (uint8_t *)copy.data + size};
        line = layout->minor == 9    ? line_from_starts(table, line, offset)
               : layout->minor == 10 ? line_from_ranges(table, line, offset)
                                     : line_from_locations(table, line, offset);
    }
    buffer_free(&copy);
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

bool python_code_position(const struct python_memory *memory, const struct python_layout *layout,
                          uint64_t code, uint64_t instruction, struct python_position *position)
{
    int32_t first_line = (int32_t)python_read_word(memory, code + layout->code_first_line);
    if (first_line <= 0 ||
        !read_string(memory, layout, python_read_word(memory, code + layout->code_file),
                     &position->file) ||
        !read_string(memory, layout, python_read_word(memory, code + layout->code_name),
                     &position->function))
        return false;
    position->line = find_line(memory, layout, code, instruction, first_line);
    return true;
}
