/* The sizes of tensors, from their shapes and types as PyTorch's traces write them. */
#pragma once

#include "json/walk.h"

#define BYTES_UNKNOWN INT64_C(-1)

/* Of one with `count` elements. */
int64_t tensor_bytes(struct json_span count, struct json_span type);

/* `shapes` and `types` are arrays with an element for each tensor. */
int64_t tensors_bytes(struct json_span shapes, struct json_span types);
uint64_t tensors_elements(struct json_span shapes);
