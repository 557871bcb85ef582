#include "rank/torch/tensors.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define DTYPE_LIMIT 64

/* The layout of a std::vector. An at::Tensor is one pointer. */
struct vector {
    const char *begin, *end, *capacity;
};

static const char *const dtype_names[] = {
    "bool",           "uint8",       "uint16",        "uint32",          "uint64",
    "int8",           "int16",       "int32",         "int64",           "bfloat16",
    "float16",        "float32",     "float64",       "complex32",       "complex64",
    "complex128",     "float8_e5m2", "float8_e4m3fn", "float8_e5m2fnuz", "float8_e4m3fnuz",
    "float8_e8m0fnu",
};

/* Set once, before any call is traced. The getters return 0 on success. */
static int32_t (*get_count)(const void *tensor, int64_t *count);
static int32_t (*get_dtype)(const void *tensor, int32_t *dtype);
static int32_t (*get_layout)(const void *tensor, int32_t *layout); /* NULL in PyTorch 2.8 */
static size_t (*get_element_size)(int32_t dtype);
static int32_t dense_layout;
static const char *dtypes[DTYPE_LIMIT];

bool tensors_prepare(void)
{
    void *torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!torch)
        return false;
    get_count = dlsym(torch, "aoti_torch_get_numel");
    get_dtype = dlsym(torch, "aoti_torch_get_dtype");
    get_layout = dlsym(torch, "aoti_torch_get_layout");
    get_element_size = dlsym(torch, "aoti_torch_dtype_element_size");
    int32_t (*get_constant)(void) = dlsym(torch, "aoti_torch_layout_strided");
    if (!get_count || !get_dtype || !get_element_size || !get_constant)
        return false;
    dense_layout = get_constant();

    for (size_t i = 0; i < COUNT_OF(dtype_names); i++) {
        char symbol[64];
        snprintf(symbol, sizeof(symbol), "aoti_torch_dtype_%s", dtype_names[i]);
        get_constant = dlsym(torch, symbol);
        int32_t dtype = get_constant ? get_constant() : -1;
        if (dtype >= 0 && dtype < DTYPE_LIMIT)
            dtypes[dtype] = dtype_names[i];
    }
    return true;
}

const char *tensors_find_dtype(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(dtype_names); i++)
        if (!strcmp(dtype_names[i], name))
            return dtype_names[i];
    return NULL;
}

static void add_tensor(struct tensor_size *size, const void *tensor)
{
    int64_t count;
    int32_t dtype, layout = dense_layout;
    /* An undefined tensor has no elements, and no element size to ask for. */
    if (get_count(tensor, &count) || !count || get_dtype(tensor, &dtype) ||
        (get_layout && get_layout(tensor, &layout)))
        return;
    if (!size->count && dtype >= 0 && dtype < DTYPE_LIMIT)
        size->dtype = dtypes[dtype];
    size->count += count;
    if (layout != dense_layout)
        size->bytes = -1;
    else if (size->bytes >= 0)
        size->bytes += count * (int64_t)get_element_size(dtype);
}

static void add_tensors(struct tensor_size *size, const void *tensors, enum tensor_form form)
{
    const struct vector *list = tensors;
    if (form == ONE_TENSOR)
        add_tensor(size, tensors);
    else if (form == TENSOR_LIST)
        for (const char *each = list->begin; each < list->end; each += sizeof(void *))
            add_tensor(size, each);
    else if (form == TENSOR_LISTS)
        for (const char *each = list->begin; each < list->end; each += sizeof(struct vector))
            add_tensors(size, each, TENSOR_LIST);
}

struct tensor_size tensors_measure(const void *tensors, enum tensor_form form)
{
    struct tensor_size size = {.bytes = form == NO_TENSOR ? -1 : 0};
    add_tensors(&size, tensors, form);
    return size;
}
