#include "torch_events/tensors.h"

#include <fnmatch.h>
#include <stdio.h>

/* PyTorch spells a type in three ways: as in C++, as its ScalarType, and as in Python. */
static const struct {
    int64_t size;
    const char *names;
} element_sizes[] = {
    {1, "@(bool|byte|?(?(un)signed )char|?(q)?(u)int8|?(c10::)float8_*)"},
    {2, "@(short?( int)|?(c10::)@(half|bfloat16)|float16|?(u)int16)"},
    {4, "@(int|float|float32|?(u)int32)"},
    {8, "@(long?( long)?( int)|double|float64|?(u)int64|complexfloat|c10::complex<float>)"},
    {16, "@(complexdouble|c10::complex<double>)"},
};

static int64_t element_size(struct json_span type)
{
    char name[32];
    type = json_inside(type);
    if (!type.size || type.size >= sizeof(name))
        return BYTES_UNKNOWN;
    snprintf(name, sizeof(name), "%.*s", (int)type.size, type.data);
    for (size_t i = 0; i < COUNT_OF(element_sizes); i++)
        if (!fnmatch(element_sizes[i].names, name, FNM_EXTMATCH | FNM_CASEFOLD))
            return element_sizes[i].size;
    return BYTES_UNKNOWN;
}

static int64_t multiply(int64_t bytes, struct json_span count)
{
    int64_t factor, product;
    if (bytes < 0 || !json_integer(count, &factor) || factor < 0 ||
        __builtin_mul_overflow(bytes, factor, &product))
        return BYTES_UNKNOWN;
    return product;
}

int64_t tensors_bytes(struct json_span shapes, struct json_span types)
{
    int64_t total = shapes.size ? 0 : BYTES_UNKNOWN;
    struct json_span shape, type, length;
    struct json_walk type_walk = json_walk_array(types);
    for (struct json_walk walk = json_walk_array(shapes); json_next_element(&walk, &shape);) {
        int64_t bytes = json_next_element(&type_walk, &type) ? element_size(type) : BYTES_UNKNOWN;
        for (struct json_walk axes = json_walk_array(shape); json_next_element(&axes, &length);)
            bytes = multiply(bytes, length);
        if (bytes < 0 || __builtin_add_overflow(total, bytes, &total))
            return BYTES_UNKNOWN;
    }
    return total;
}

int64_t tensor_bytes(struct json_span count, struct json_span type)
{
    return multiply(element_size(type), count);
}

uint64_t tensors_elements(struct json_span shapes)
{
    uint64_t total = 0;
    struct json_span shape, side;
    for (struct json_walk walk = json_walk_array(shapes); json_next_element(&walk, &shape);) {
        uint64_t count = 1;
        int64_t length;
        for (struct json_walk sides = json_walk_array(shape); json_next_element(&sides, &side);)
            count *= json_integer(side, &length) ? (uint64_t)length : 1;
        total += count;
    }
    return total;
}
