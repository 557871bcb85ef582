#include "rank/torch/python_site.h"

#include <pthread.h>
#include <stdlib.h>

#include "rank/torch/thread_name.h"

#define FRAMES_KEPT 3 /* the site and its callers */
#define FRAMES_SEARCHED 256
#define CODE_LIMIT (1 << 14)

/* CPython's functions, as they are from 3.9 on. The interpreter has them, as for any extension. */
typedef struct python_object python_object;
typedef struct python_thread python_thread;
#pragma GCC visibility push(default)
int Py_IsInitialized(void);
void Py_IncRef(python_object *object);
void Py_DecRef(python_object *object);
void PyErr_Clear(void);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
python_thread *PyGILState_GetThisThreadState(void);
python_object *PyThreadState_GetFrame(python_thread *thread);
python_object *PyFrame_GetBack(python_object *frame);
python_object *PyFrame_GetCode(python_object *frame);
int PyFrame_GetLineNumber(python_object *frame);
python_object *PyObject_GetAttrString(python_object *object, const char *name);
python_object *PyUnicode_EncodeFSDefault(python_object *text);
char *PyBytes_AsString(python_object *bytes);
#pragma GCC visibility pop

/* In order of preference as a site. */
enum owner {
    OWNER_RUNTIME, /* Python, PyTorch, or code that one of them has generated */
    OWNER_PACKAGE,
    OWNER_USER,
};

/* One function. Its code object is kept alive, so that its address goes on naming it. */
struct code {
    struct map_entry entry;
    enum owner owner;
    const char *file;
    const char *function;
};

static char *standard_folder, *torch_folder;
static python_thread *main_thread;

/* Guards the next two, since a Python may have no GIL. No Python is called under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map codes = MAP_EMPTY(codes);
static struct map sites = MAP_EMPTY(sites);

void python_site_prepare(const char *standard_library, const char *torch)
{
    standard_folder = strdup(standard_library);
    torch_folder = strdup(torch);
}

void python_site_set_main_thread(void)
{
    main_thread = PyGILState_GetThisThreadState();
}

static bool begins_with(const char *text, const char *prefix)
{
    return prefix && !strncmp(text, prefix, strlen(prefix));
}

static enum owner owner_of(const char *file)
{
    bool is_generated = *file == '<' ? strcmp(file, "<string>") && strcmp(file, "<stdin>")
                                     : strstr(file, "/torchinductor_") != NULL;
    /* rankfs's own modules are in torch/site-packages. */
    if (is_generated || begins_with(file, torch_folder) || strstr(file, "/torch/site-packages/"))
        return OWNER_RUNTIME;
    if (strstr(file, "/site-packages/") || strstr(file, "/dist-packages/"))
        return OWNER_PACKAGE;
    return begins_with(file, standard_folder) ? OWNER_RUNTIME : OWNER_USER;
}

/* The text lasts as long as the process. */
static const char *text_attribute(python_object *object, const char *name)
{
    python_object *text = PyObject_GetAttrString(object, name);
    python_object *bytes = text ? PyUnicode_EncodeFSDefault(text) : NULL;
    Py_DecRef(text);
    if (!bytes)
        PyErr_Clear();
    return bytes ? PyBytes_AsString(bytes) : "";
}

/* NULL if there is no room for another. */
static const struct code *find_code(python_object *object)
{
    pthread_mutex_lock(&mutex);
    struct code *code = (struct code *)map_find(&codes, (uintptr_t)object);
    bool has_room = codes.count < CODE_LIMIT;
    pthread_mutex_unlock(&mutex);
    if (code || !has_room || !(code = malloc(sizeof(*code))))
        return code;

    Py_IncRef(object);
    code->entry.key = (uintptr_t)object;
    code->file = text_attribute(object, "co_filename");
    code->function = text_attribute(object, "co_name");
    code->owner = owner_of(code->file);
    pthread_mutex_lock(&mutex);
    struct code *rival = (struct code *)map_find(&codes, code->entry.key);
    if (rival)
        free(code);
    else
        map_add(&codes, &code->entry);
    pthread_mutex_unlock(&mutex);
    return rival ?: code;
}

static struct site *add_frame(struct site *inner, const struct code *code, python_object *frame)
{
    int line = PyFrame_GetLineNumber(frame);
    struct site model = {
        .inner = inner,
        .file = code->file,
        .function = code->function,
        .line = (uint32_t)MAX(line, 0),
    };
    uint64_t key = hash_mix(code->entry.key, model.line);
    pthread_mutex_lock(&mutex);
    struct site *site = site_find(&sites, inner, key) ?: site_add(&sites, &model, key);
    pthread_mutex_unlock(&mutex);
    return site ?: inner;
}

/* Keeps the innermost frames of the best owner that the stack has, and tells which that is. */
static struct site *site_of_thread(python_thread *thread, enum owner *best)
{
    struct site *site = NULL;
    unsigned kept = 0;
    *best = OWNER_RUNTIME;
    python_object *frame = PyThreadState_GetFrame(thread);
    for (unsigned depth = 0; frame && depth < FRAMES_SEARCHED; depth++) {
        python_object *object = PyFrame_GetCode(frame);
        const struct code *code = find_code(object);
        Py_DecRef(object);
        if (code && code->owner > *best) {
            *best = code->owner;
            site = NULL;
            kept = 0;
        }
        if (code && code->owner == *best && *best != OWNER_RUNTIME && kept < FRAMES_KEPT) {
            site = add_frame(site, code, frame);
            kept++;
        }
        if (*best == OWNER_USER && kept == FRAMES_KEPT)
            break;
        python_object *caller = PyFrame_GetBack(frame);
        Py_DecRef(frame);
        frame = caller;
    }
    Py_DecRef(frame);
    return site;
}

struct site *python_site(void)
{
    python_thread *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    if (!thread)
        return NULL;
    enum owner owner;
    int state = PyGILState_Ensure();
    struct site *site = site_of_thread(thread, &owner);
    if (owner != OWNER_USER && main_thread && thread != main_thread &&
        thread_name_begins("pt_autograd"))
        site = site_of_thread(main_thread, &owner);
    PyGILState_Release(state);
    return site;
}
