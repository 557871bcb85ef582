/* Measures the tensors that a call is given, through libtorch's stable C interface. */
#pragma once

#include "base/common.h"

enum tensor_form {
    NO_TENSOR,
    ONE_TENSOR,   /* at::Tensor */
    TENSOR_LIST,  /* std::vector<at::Tensor> */
    TENSOR_LISTS, /* std::vector<std::vector<at::Tensor>> */
};

struct tensor_size {
    int64_t count;     /* of elements */
    int64_t bytes;     /* -1 if there is no tensor, or a sparse one */
    const char *dtype; /* the first tensor's, or NULL; the text lasts */
};

/* False if libtorch lacks a function that tensors_measure needs. */
bool tensors_prepare(void);

/* The text that lasts for a type's name, such as "float32". NULL if it is not known. */
const char *tensors_find_dtype(const char *name);

/* Reads only what the host knows of them: it makes no call to a GPU's driver. */
struct tensor_size tensors_measure(const void *tensors, enum tensor_form form);
