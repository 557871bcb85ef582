#include "python/exception.h"

#include <inttypes.h>

/* Offsets that are the same in every version, once the layout's object_shift is added. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_LENGTH = 16,
    TYPE_NAME = 24,
    TYPE_SIZE = 32,
    TYPE_FLAGS = 168,
    TYPE_BASE = 256,
    INTEGER_DIGITS = 24,
    EXCEPTION_ARGUMENTS = 24,
    TRACEBACK_NEXT = 16,
    TRACEBACK_FRAME = 24,
    TRACEBACK_OFFSET = 32,
    FRAME_OBJECT_FRAME = 24, /* from 3.11, before which the object is the frame */
};

/* These follow an exception's arguments, and from 3.11 its notes. The last is an OSError's. */
enum exception_field {
    FIELD_TRACEBACK = 1,
    FIELD_CONTEXT,
    FIELD_CAUSE,
    FIELD_FILE_NAME = 7,
};

enum type_flag {
    TYPE_IS_INTEGER = 1 << 24,
    TYPE_IS_STRING = 1 << 28,
    TYPE_IS_EXCEPTION = 1 << 30,
};

#define CHAIN_LIMIT 1024
#define CAUSE_LIMIT 4
#define ARGUMENT_LIMIT 4
#define MESSAGE_LIMIT (32 << 10)

struct objects {
    const struct python_memory *memory;
    const struct python_layout *layout;
};

struct type_name {
    char text[128];
};

/* Any object may be 0. */
static uint64_t field(struct objects objects, uint64_t object, uint64_t offset)
{
    return object ? python_read_word(objects.memory, object + objects.layout->object_shift + offset)
                  : 0;
}

static uint64_t exception_field(struct objects objects, uint64_t exception,
                                enum exception_field which)
{
    uint64_t words = which + (objects.layout->minor >= 11);
    return field(objects, exception, EXCEPTION_ARGUMENTS + words * sizeof(uint64_t));
}

static bool is_a(struct objects objects, uint64_t object, enum type_flag flag)
{
    return field(objects, field(objects, object, OBJECT_TYPE), TYPE_FLAGS) & flag;
}

static struct type_name name_of(struct objects objects, uint64_t type)
{
    struct type_name name = {""};
    uint64_t address = field(objects, type, TYPE_NAME);
    for (size_t i = 0; address && i + 1 < sizeof(name.text); i++)
        if (!objects.memory->read(objects.memory->process, address + i, &name.text[i], 1) ||
            !name.text[i])
            break;
    return name;
}

static bool derives_from(struct objects objects, uint64_t object, const char *name)
{
    uint64_t type = field(objects, object, OBJECT_TYPE);
    while (type && strcmp(name_of(objects, type).text, name))
        type = field(objects, type, TYPE_BASE);
    return type;
}

/* A thread has a list with an entry for itself and for each generator that it is running. */
static uint64_t find_handled(struct objects objects, uint64_t thread)
{
    /* From 3.11 an entry is the exception and the next entry. Before, each has a word ahead. */
    uint64_t value = objects.layout->minor >= 11 ? 0 : 8;
    uint64_t next = objects.layout->minor >= 11 ? 8 : 24;
    uint64_t entry = python_read_word(objects.memory, thread + objects.layout->thread_exceptions);
    for (; entry; entry = python_read_word(objects.memory, entry + next)) {
        uint64_t exception = python_read_word(objects.memory, entry + value);
        if (is_a(objects, exception, TYPE_IS_EXCEPTION))
            return exception;
    }
    return 0;
}

uint64_t python_exception_of_thread(const struct python_memory *memory,
                                    const struct python_layout *layout, uint64_t thread)
{
    struct objects objects = {memory, layout};
    uint64_t exception = find_handled(objects, thread);
    if (LIKELY(!exception))
        return 0;
    uint64_t context = exception_field(objects, exception, FIELD_CONTEXT);
    if (context && derives_from(objects, exception, "SystemExit"))
        exception = context;
    struct type_name name = name_of(objects, field(objects, exception, OBJECT_TYPE));
    return strcmp(name.text, "KeyboardInterrupt") && strcmp(name.text, "GeneratorExit") ? exception
                                                                                        : 0;
}

/* Returns false unless it has at most one digit, of 30 bits. */
static bool put_integer(struct objects objects, uint64_t integer, struct buffer *out)
{
    int64_t size = (int64_t)field(objects, integer, OBJECT_LENGTH);
    if (objects.layout->minor >= 12) /* its two lowest bits are one less the sign */
        size = (size >> 3) * (1 - (size & 3));
    uint32_t digit = 0;
    uint64_t address = integer + objects.layout->object_shift + INTEGER_DIGITS;
    if (size < -1 || size > 1 ||
        (size && !objects.memory->read(objects.memory->process, address, &digit, sizeof(digit))))
        return false;
    buffer_printf(out, "%" PRId64, size * digit);
    return true;
}

static void put_value(struct objects objects, const char *before, uint64_t value,
                      struct buffer *out)
{
    buffer_puts(out, before);
    if (is_a(objects, value, TYPE_IS_STRING))
        python_put_string(objects.memory, objects.layout, value, MESSAGE_LIMIT, out);
    else if (!is_a(objects, value, TYPE_IS_INTEGER) || !put_integer(objects, value, out))
        buffer_printf(out, "<%s>", name_of(objects, field(objects, value, OBJECT_TYPE)).text);
}

static void put_arguments(struct objects objects, uint64_t exception, struct buffer *out)
{
    uint64_t tuple = field(objects, exception, EXCEPTION_ARGUMENTS);
    uint64_t items = tuple + field(objects, field(objects, tuple, OBJECT_TYPE), TYPE_SIZE);
    for (uint64_t i = 0; i < MIN(field(objects, tuple, OBJECT_LENGTH), ARGUMENT_LIMIT); i++)
        put_value(objects, i ? ", " : ": ",
                  python_read_word(objects.memory, items + i * sizeof(uint64_t)), out);
}

static void put_exception(struct objects objects, const char *before, uint64_t exception,
                          struct buffer *out)
{
    buffer_puts(out, before);
    buffer_puts(out, name_of(objects, field(objects, exception, OBJECT_TYPE)).text);
    put_arguments(objects, exception, out);
    uint64_t file_name = derives_from(objects, exception, "OSError")
                             ? exception_field(objects, exception, FIELD_FILE_NAME)
                             : 0;
    if (file_name)
        put_value(objects, ": ", file_name, out);
}

void python_exception_put_text(const struct python_memory *memory,
                               const struct python_layout *layout, uint64_t exception,
                               struct buffer *out)
{
    struct objects objects = {memory, layout};
    put_exception(objects, "", exception, out);
    for (int i = 0; i < CAUSE_LIMIT; i++) {
        exception = exception_field(objects, exception, FIELD_CAUSE);
        if (!is_a(objects, exception, TYPE_IS_EXCEPTION))
            break;
        if (strstr(name_of(objects, field(objects, exception, OBJECT_TYPE)).text,
                   "RemoteTraceback"))
            put_arguments(objects, exception, out);
        else
            put_exception(objects, ", caused by ", exception, out);
    }
}

void python_exception_visit_frames(
    const struct python_memory *memory, const struct python_layout *layout, uint64_t exception,
    void (*visit)(uint64_t code, uint64_t instruction, void *context), void *context)
{
    struct objects objects = {memory, layout};
    uint64_t entry = exception_field(objects, exception, FIELD_TRACEBACK);
    if (strcmp(name_of(objects, field(objects, entry, OBJECT_TYPE)).text, "traceback"))
        return; /* it is None */
    for (int i = 0; entry && i < CHAIN_LIMIT; i++, entry = field(objects, entry, TRACEBACK_NEXT)) {
        uint64_t frame = field(objects, entry, TRACEBACK_FRAME);
        if (layout->minor >= 11)
            frame = field(objects, frame, FRAME_OBJECT_FRAME);
        uint64_t code = python_frame_code(memory, layout, frame);
        int32_t offset = (int32_t)field(objects, entry, TRACEBACK_OFFSET);
        visit(code, python_instruction_at(layout, code, offset), context);
    }
}
