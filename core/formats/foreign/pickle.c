#include "formats/foreign/pickle.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "json/write.h"

#define HIGHEST_PROTOCOL 5

struct pickle_link {
    uint32_t value;
    uint32_t next;
};

/* The stack machine that a pickle is a program for. Values are named by their index. */
struct machine {
    struct pickle *pickle;
    size_t size, position;
    struct buffer stack; /* of uint32_t */
    struct buffer marks; /* of uint32_t: heights of the stack */
    struct buffer memo;  /* of uint32_t: a value plus one, or 0 where unset */
    uint32_t pushes;
    bool stopped;
};

static struct pickle_value *value_at(const struct pickle *pickle, uint32_t index)
{
    return BUFFER_ITEMS(&pickle->values, struct pickle_value) + index;
}

/* Links are numbered from 1. */
static struct pickle_link *link_at(const struct pickle *pickle, uint32_t number)
{
    return BUFFER_ITEMS(&pickle->links, struct pickle_link) + (number - 1);
}

static PRINTF_LIKE(2) int refuse(struct pickle *pickle, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pickle->why, sizeof(pickle->why), format, arguments);
    va_end(arguments);
    return -EINVAL;
}

static int damaged(struct machine *machine, const char *what)
{
    return refuse(machine->pickle, "damaged pickle: %s before byte %zu", what, machine->position);
}

static int too_deep(struct pickle *pickle)
{
    return refuse(pickle, "the pickle contains itself, or is past the nesting limit of %d",
                  PICKLE_NESTING_LIMIT);
}

/* Takes `size` bytes from the input, or gives NULL where it ends first. */
static const unsigned char *take(struct machine *machine, uint64_t size)
{
    if (size > machine->size - machine->position)
        return NULL;
    machine->position += size;
    return (const unsigned char *)machine->pickle->data + machine->position - size;
}

static uint32_t stack_height(const struct machine *machine)
{
    return (uint32_t)BUFFER_COUNT(&machine->stack, uint32_t);
}

/* The number of values above the last mark. */
static uint32_t stack_reach(const struct machine *machine)
{
    size_t marks = BUFFER_COUNT(&machine->marks, uint32_t);
    return stack_height(machine) - (marks ? BUFFER_ITEMS(&machine->marks, uint32_t)[marks - 1] : 0);
}

static uint32_t stack_peek(const struct machine *machine, uint32_t depth)
{
    return BUFFER_ITEMS(&machine->stack, uint32_t)[stack_height(machine) - 1 - depth];
}

static int push(struct machine *machine, uint32_t value)
{
    if (++machine->pushes > PICKLE_VALUE_LIMIT)
        return refuse(machine->pickle, "the pickle is past the limit of %d values",
                      PICKLE_VALUE_LIMIT);
    buffer_append(&machine->stack, &value, sizeof(value));
    return buffer_error(&machine->stack);
}

static int push_new(struct machine *machine, struct pickle_value value)
{
    struct buffer *values = &machine->pickle->values;
    uint32_t index = (uint32_t)BUFFER_COUNT(values, struct pickle_value);
    buffer_append(values, &value, sizeof(value));
    return values->failed ? -ENOMEM : push(machine, index);
}

static int push_integer(struct machine *machine, enum pickle_kind kind, int64_t integer)
{
    return push_new(machine, (struct pickle_value){.kind = (uint8_t)kind, .integer = integer});
}

/* The bytes are in two's complement, least significant first. */
static int push_long(struct machine *machine, uint64_t size)
{
    const unsigned char *bytes = take(machine, size);
    if (!bytes)
        return -EAGAIN;
    bool is_unsigned = size == sizeof(int64_t) + 1 && bytes[size - 1] == 0;
    if (size > sizeof(int64_t) && !is_unsigned)
        return refuse(machine->pickle, "the pickle has an integer past the limit of 64 bits");
    int64_t integer = size && bytes[size - 1] >= 0x80 ? -1 : 0;
    memcpy(&integer, bytes, MIN(size, sizeof(integer)));
    return push_integer(machine, is_unsigned ? PICKLE_UNSIGNED : PICKLE_SIGNED, integer);
}

static int push_string(struct machine *machine, uint64_t size)
{
    struct pickle_value value = {.kind = PICKLE_STRING,
                                 .string = {(uint32_t)machine->position, (uint32_t)size}};
    return take(machine, size) ? push_new(machine, value) : -EAGAIN;
}

static int push_mark(struct machine *machine)
{
    if (BUFFER_COUNT(&machine->marks, uint32_t) >= PICKLE_NESTING_LIMIT)
        return too_deep(machine->pickle);
    uint32_t height = stack_height(machine);
    buffer_append(&machine->marks, &height, sizeof(height));
    return buffer_error(&machine->marks);
}

/* Moves the top `count` values of the stack into `container`. */
static int move_items(struct machine *machine, struct pickle_value *container, uint32_t count)
{
    struct pickle *pickle = machine->pickle;
    for (uint32_t i = 0; i < count; i++) {
        struct pickle_link link = {.value = stack_peek(machine, count - 1 - i)};
        bool is_key = container->kind == PICKLE_DICTIONARY && i % 2 == 0;
        if (is_key && value_at(pickle, link.value)->kind >= PICKLE_TUPLE)
            return damaged(machine, "a key that is no string or number");
        buffer_append(&pickle->links, &link, sizeof(link));
        if (pickle->links.failed)
            return -ENOMEM;

        uint32_t number = (uint32_t)BUFFER_COUNT(&pickle->links, struct pickle_link);
        if (container->items.last)
            link_at(pickle, container->items.last)->next = number;
        else
            container->items.first = number;
        container->items.last = number;
    }
    machine->stack.size -= count * sizeof(uint32_t);
    return 0;
}

/* Puts the top `count` values into a new tuple, or into the list or dictionary below them. */
static int collect(struct machine *machine, enum pickle_kind kind, uint32_t count)
{
    if (stack_reach(machine) < count + (kind != PICKLE_TUPLE))
        return damaged(machine, "too few values");
    if (kind == PICKLE_TUPLE) {
        struct pickle_value tuple = {.kind = PICKLE_TUPLE};
        int error = move_items(machine, &tuple, count);
        return error ? error : push_new(machine, tuple);
    }
    struct pickle_value *container = value_at(machine->pickle, stack_peek(machine, count));
    if (container->kind != kind || (kind == PICKLE_DICTIONARY && count % 2))
        return damaged(machine, "items that do not fit their container");
    return move_items(machine, container, count);
}

static int collect_marked(struct machine *machine, enum pickle_kind kind)
{
    if (!machine->marks.size)
        return damaged(machine, "no mark");
    uint32_t count = stack_reach(machine);
    machine->marks.size -= sizeof(uint32_t);
    return collect(machine, kind, count);
}

static int memo_put(struct machine *machine, uint64_t slot)
{
    /* Writers number their slots in order, so this bounds the memo by the size of the file. */
    if (!stack_reach(machine) || slot > machine->pushes)
        return damaged(machine, "a bad memo slot");
    while (BUFFER_COUNT(&machine->memo, uint32_t) <= slot && !machine->memo.failed)
        buffer_append(&machine->memo, &(uint32_t){0}, sizeof(uint32_t));
    if (!machine->memo.failed)
        BUFFER_ITEMS(&machine->memo, uint32_t)[slot] = stack_peek(machine, 0) + 1;
    return buffer_error(&machine->memo);
}

static int memo_get(struct machine *machine, uint64_t slot)
{
    const uint32_t *memo = BUFFER_ITEMS(&machine->memo, uint32_t);
    if (slot >= BUFFER_COUNT(&machine->memo, uint32_t) || !memo[slot])
        return damaged(machine, "an unset memo slot");
    return push(machine, memo[slot] - 1);
}

static int stop(struct machine *machine)
{
    if (stack_height(machine) != 1 || machine->marks.size)
        return damaged(machine, "an early stop");
    machine->pickle->root = stack_peek(machine, 0);
    machine->stopped = true;
    return 0;
}

/* Under the names that Python's pickletools gives them. */
enum opcode {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_APPEND = 'a',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
};

/* The bytes of the number that follows an opcode. */
static const uint8_t argument_sizes[UINT8_MAX + 1] = {
    [OP_BINFLOAT] = 8,   [OP_BININT] = 4,           [OP_BININT1] = 1, [OP_BININT2] = 2,
    [OP_BINUNICODE] = 4, [OP_SHORT_BINUNICODE] = 1, [OP_BINGET] = 1,  [OP_LONG_BINGET] = 4,
    [OP_BINPUT] = 1,     [OP_LONG_BINPUT] = 4,      [OP_PROTO] = 1,   [OP_LONG1] = 1,
    [OP_FRAME] = 8,
};

static int execute(struct machine *machine, uint8_t opcode, uint64_t argument)
{
    switch (opcode) {
    case OP_PROTO:
        if (argument > HIGHEST_PROTOCOL)
            return refuse(machine->pickle, "pickle protocol %" PRIu64 " is too new", argument);
        return 0;
    case OP_FRAME:
        return 0;
    case OP_STOP:
        return stop(machine);
    case OP_MARK:
        return push_mark(machine);
    case OP_NONE:
        return push_integer(machine, PICKLE_NONE, 0);
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        return push_integer(machine, PICKLE_BOOLEAN, opcode == OP_NEWTRUE);
    case OP_BININT:
    case OP_BININT1:
    case OP_BININT2:
        return push_integer(machine, PICKLE_SIGNED, (int32_t)argument);
    case OP_LONG1:
        return push_long(machine, argument);
    case OP_BINFLOAT: /* the one big-endian argument; `real` shares these bits */
        return push_integer(machine, PICKLE_FLOAT, (int64_t)__builtin_bswap64(argument));
    case OP_BINUNICODE:
    case OP_SHORT_BINUNICODE:
        return push_string(machine, argument);
    case OP_EMPTY_LIST:
        return push_new(machine, (struct pickle_value){.kind = PICKLE_LIST});
    case OP_EMPTY_DICT:
        return push_new(machine, (struct pickle_value){.kind = PICKLE_DICTIONARY});
    case OP_EMPTY_TUPLE:
        return collect(machine, PICKLE_TUPLE, 0);
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        return collect(machine, PICKLE_TUPLE, opcode - OP_TUPLE1 + 1U);
    case OP_TUPLE:
        return collect_marked(machine, PICKLE_TUPLE);
    case OP_APPEND:
        return collect(machine, PICKLE_LIST, 1);
    case OP_APPENDS:
        return collect_marked(machine, PICKLE_LIST);
    case OP_SETITEM:
        return collect(machine, PICKLE_DICTIONARY, 2);
    case OP_SETITEMS:
        return collect_marked(machine, PICKLE_DICTIONARY);
    case OP_BINPUT:
    case OP_LONG_BINPUT:
        return memo_put(machine, argument);
    case OP_MEMOIZE:
        return memo_put(machine, BUFFER_COUNT(&machine->memo, uint32_t));
    case OP_BINGET:
    case OP_LONG_BINGET:
        return memo_get(machine, argument);
    default:
        return refuse(machine->pickle,
                      "refused pickle opcode 0x%02x at byte %zu: only plain data is read", opcode,
                      machine->position - 1);
    }
}

static int step(struct machine *machine)
{
    const unsigned char *opcode = take(machine, 1);
    const unsigned char *bytes = opcode ? take(machine, argument_sizes[*opcode]) : NULL;
    if (!bytes)
        return -EAGAIN;
    uint64_t argument = 0;
    memcpy(&argument, bytes, argument_sizes[*opcode]);
    return execute(machine, *opcode, argument);
}

/*
 * Finds the size and height of a value without expanding it: each is measured once, however often
 * it is used. A value that contains itself runs into the limit on nesting.
 */
static int measure(struct pickle *pickle, struct pickle_value *value, int depth)
{
    enum {
        PUNCTUATION = 4
    };
    if (depth + value->height > PICKLE_NESTING_LIMIT)
        return too_deep(pickle);
    if (value->expanded_size)
        return 0;

    uint64_t size = PUNCTUATION + (value->kind == PICKLE_STRING ? value->string.size : 0);
    uint8_t height = 0;
    uint32_t number = value->kind >= PICKLE_TUPLE ? value->items.first : 0;
    for (; number; number = link_at(pickle, number)->next) {
        struct pickle_value *item = value_at(pickle, link_at(pickle, number)->value);
        int error = measure(pickle, item, depth + 1);
        if (error)
            return error;
        size += item->expanded_size;
        height = (uint8_t)MAX(height, item->height + 1);
    }
    value->expanded_size = (uint32_t)MIN(size, UINT32_MAX);
    value->height = height;
    return 0;
}

static int check_expansion(struct pickle *pickle, size_t size)
{
    struct pickle_value *root = value_at(pickle, pickle->root);
    int error = measure(pickle, root, 0);
    if (error)
        return error;
    if (root->expanded_size >= MIN(size * PICKLE_EXPANSION_LIMIT, PICKLE_EXPANDED_SIZE_LIMIT))
        return refuse(pickle, "the pickle's memo is past the expansion limit of %d times or %d GiB",
                      PICKLE_EXPANSION_LIMIT, (int)(PICKLE_EXPANDED_SIZE_LIMIT >> 30));
    return 0;
}

bool pickle_starts(const char *data, size_t size)
{
    return size >= 2 && (uint8_t)data[0] == OP_PROTO && data[1] >= 2 && data[1] <= HIGHEST_PROTOCOL;
}

int pickle_read(struct pickle *pickle, const char *data, size_t size)
{
    if (size > PICKLE_SIZE_LIMIT)
        return refuse(pickle, "the pickle is past the size limit of %d MiB",
                      PICKLE_SIZE_LIMIT >> 20);
    struct machine machine = {.pickle = pickle, .size = size};
    int error = 0;
    pickle->data = data;
    while (!error && !machine.stopped)
        error = step(&machine);
    buffer_free(&machine.stack);
    buffer_free(&machine.marks);
    buffer_free(&machine.memo);
    return error ? error : check_expansion(pickle, size);
}

void pickle_free(struct pickle *pickle)
{
    buffer_free(&pickle->values);
    buffer_free(&pickle->links);
}

const struct pickle_value *pickle_root(const struct pickle *pickle)
{
    return value_at(pickle, pickle->root);
}

const struct pickle_value *pickle_next(const struct pickle *pickle, uint32_t *link)
{
    if (!*link)
        return NULL;
    const struct pickle_link *here = link_at(pickle, *link);
    *link = here->next;
    return value_at(pickle, here->value);
}

bool pickle_is_string(const struct pickle *pickle, const struct pickle_value *value,
                      const char *text)
{
    return value->kind == PICKLE_STRING && value->string.size == strlen(text) &&
           !memcmp(pickle->data + value->string.offset, text, value->string.size);
}

bool pickle_put_key(const struct pickle *pickle, const struct pickle_value *key, struct buffer *out)
{
    bool is_quoted =
        key->kind == PICKLE_STRING || (key->kind == PICKLE_FLOAT && !isfinite(key->real));
    buffer_puts(out, is_quoted ? "" : "\"");
    bool replaced = pickle_put_json(pickle, key, out);
    buffer_puts(out, is_quoted ? ":" : "\":");
    return replaced;
}

static bool put_container(const struct pickle *pickle, const struct pickle_value *container,
                          struct buffer *out)
{
    bool is_dictionary = container->kind == PICKLE_DICTIONARY;
    bool replaced = false;
    buffer_putc(out, is_dictionary ? '{' : '[');
    for (uint32_t link = container->items.first; link;) {
        if (is_dictionary)
            replaced |= pickle_put_key(pickle, pickle_next(pickle, &link), out);
        replaced |= pickle_put_json(pickle, pickle_next(pickle, &link), out);
        if (link)
            buffer_putc(out, ',');
    }
    buffer_putc(out, is_dictionary ? '}' : ']');
    return replaced;
}

bool pickle_put_json(const struct pickle *pickle, const struct pickle_value *value,
                     struct buffer *out)
{
    switch (value->kind) {
    case PICKLE_NONE:
        buffer_puts(out, "null");
        return false;
    case PICKLE_BOOLEAN:
        buffer_puts(out, value->integer ? "true" : "false");
        return false;
    case PICKLE_SIGNED:
        json_put_integer(out, value->integer);
        return false;
    case PICKLE_UNSIGNED:
        json_put_unsigned(out, (uint64_t)value->integer);
        return false;
    case PICKLE_FLOAT:
        text_put_double(out, value->real);
        return false;
    case PICKLE_STRING:
        return text_put_json(out, pickle->data + value->string.offset, value->string.size);
    default:
        return put_container(pickle, value, out);
    }
}
