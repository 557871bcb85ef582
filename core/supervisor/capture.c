#include "supervisor/capture.h"

#include "base/file.h"
#include "inspect/inspect.h"
#include "store/layout.h"
#include "store/state.h"
#include "supervisor/naming.h"

struct capture {
    const struct capture_request *request;
    struct inspection inspection;
    struct naming naming;
    struct snapshot stacks;
};

static void put_native(struct capture *capture, const struct native_frame *frame)
{
    const struct module *module = frame->module;
    struct object *object = module ? module->object : NULL;
    struct code_address address = {
        .object = module ? module->code.path : "",
        .build_id = object ? object->binary.build_id : "",
        .offset = frame->pc - (module ? module->bias : 0),
        .exact = frame->exact,
    };
    if (object && naming_lacks(&capture->naming, &address))
        names_learn(&capture->naming.names, &address, object);
    names_put_frames(&capture->naming.names, &address, &capture->stacks);
}

static void put_python(struct capture *capture, const struct python_frame *frame)
{
    struct python_position position = {0};
    const struct inspection *inspection = &capture->inspection;
    if (python_frame_position(&inspection->python, &inspection->process, frame, &position))
        names_put_python(buffer_string(&position.file), position.line,
                         buffer_string(&position.function), &capture->stacks);
    buffer_free(&position.file);
    buffer_free(&position.function);
}

/* A Python frame stands just inside the native frame that runs it; with none, it goes last. */
static void put_frames(struct capture *capture, const struct thread_view *view)
{
    const struct native_frame *native = BUFFER_ITEMS(&view->native_frames, struct native_frame);
    const struct python_frame *python = BUFFER_ITEMS(&view->python_frames, struct python_frame);
    size_t native_count = BUFFER_COUNT(&view->native_frames, struct native_frame);
    size_t python_count = BUFFER_COUNT(&view->python_frames, struct python_frame), next = 0;
    for (size_t i = 0; i < native_count; i++) {
        uint64_t end = i + 1 < native_count ? native[i + 1].stack_pointer : 0;
        while (next < python_count && python[next].anchor && python[next].anchor < end)
            put_python(capture, &python[next++]);
        put_native(capture, &native[i]);
    }
    while (next < python_count)
        put_python(capture, &python[next++]);
}

static void put_traceback(struct capture *capture)
{
    char *text = strdup(capture->request->traceback);
    char *end = text ? text + strlen(text) : NULL;
    for (int depth = 0; end > text && depth < STACK_DEPTH_LIMIT; depth++) {
        if (end[-1] == '\n')
            end[-1] = '\0';
        char *previous = strrchr(text, '\n'), *line = previous ? previous + 1 : text;
        char *file = strchr(line, '\t'), *function = strrchr(line, '\t');
        if (file != function) {
            *function = '\0';
            names_put_python(file + 1, (uint32_t)strtoul(line, NULL, 10), function + 1,
                             &capture->stacks);
        }
        end = line;
    }
    free(text);
}

static void put_thread(struct capture *capture, struct thread_view *view)
{
    struct snapshot *stacks = &capture->stacks;
    bool raised =
        view->state == STACK_CRASHED && capture->request->traceback && *capture->request->traceback;
    struct stack thread = {
        .tid = view->thread.own_tid,
        .state = view->state,
        .flags = view->flags,
        .first_frame = snapshot_count(stacks, SNAPSHOT_FRAMES) + 1,
        .processor_time = view->thread.processor_time,
    };
    thread.name = snapshot_add_text(stacks, view->thread.name);
    thread.doing = snapshot_add_text(stacks, buffer_string(&view->doing));
    thread.cut = snapshot_add_text(stacks, raised ? NULL : view->cut);
    if (raised)
        put_traceback(capture);
    else
        put_frames(capture, view);
    thread.frames = snapshot_count(stacks, SNAPSHOT_FRAMES) + 1 - thread.first_frame;
    snapshot_add(stacks, SNAPSHOT_STACKS, &thread);
}

/* The process told of its crash itself, so that much is known even if it cannot be read. */
static void put_crash_alone(struct capture *capture)
{
    struct thread_view view = {
        .thread.own_tid = capture->request->crashed,
        .state = STACK_CRASHED,
        .cut = capture->inspection.missing,
    };
    put_thread(capture, &view);
    buffer_free(&view.doing);
}

/* Gives the bytes of its last snapshot too, if it has one. */
static int read_state(const struct capture_request *request, struct state *state,
                      struct buffer *snapshot)
{
    int fd = file_open(request->run, layout_rank_file(request->rank, "state").text, O_RDONLY, NULL);
    int error = fd < 0 ? fd : state_read(fd, state);
    if (!error && state_read_snapshot(request->run, fd, state, snapshot))
        snapshot->size = 0;
    state->file.identity.host[sizeof(state->file.identity.host) - 1] = '\0';
    file_close(&fd);
    return error;
}

static void name_sites(struct naming *naming, const struct capture_request *request,
                       const struct buffer *encoded)
{
    struct snapshot snapshot = {0}, profile = {0};
    if (!snapshot_decode(&snapshot, encoded->data, encoded->size))
        naming_add_sites(naming, &snapshot, request->binaries, request->pid);
    if (!snapshot_decode_profile(&profile, encoded->data, encoded->size))
        naming_add_sites(naming, &profile, request->binaries, request->pid);
    snapshot_free(&snapshot);
    snapshot_free(&profile);
}

int capture_stacks(const struct capture_request *request)
{
    struct capture capture = {.request = request};
    struct stacks_capture row = {
        .cause = request->cause,
        .time = request->time ?: time_now(CLOCK_REALTIME),
        .uptime = request->uptime,
    };
    const struct buffer *views = &capture.inspection.views;
    inspection_open(&capture.inspection, request->pid, request->binaries);
    inspection_look(&capture.inspection,
                    &(struct crashed_thread){request->crashed, request->registers});

    struct state state = {0};
    struct buffer snapshot = {0};
    int error = read_state(request, &state, &snapshot);
    if (!error) {
        naming_open(&capture.naming, request->run, state.file.identity.host);
        for (size_t i = 0; i < BUFFER_COUNT(views, struct thread_view); i++)
            put_thread(&capture, &BUFFER_ITEMS(views, struct thread_view)[i]);
        if (!views->size && request->crashed)
            put_crash_alone(&capture);
        name_sites(&capture.naming, request, &snapshot);
        naming_close(&capture.naming);
        row.missing = snapshot_add_text(&capture.stacks, capture.inspection.missing);
        snapshot_add(&capture.stacks, SNAPSHOT_CAPTURE, &row);
        error = stacks_store(request->run, state.file.header, &capture.stacks);
    }
    buffer_free(&snapshot);
    inspection_close(&capture.inspection);
    snapshot_free(&capture.stacks);
    return error;
}

int capture_site_names(const struct capture_request *request)
{
    struct state state = {0};
    struct buffer snapshot = {0};
    int error = read_state(request, &state, &snapshot);
    if (!error && snapshot.size) {
        struct naming naming;
        naming_open(&naming, request->run, state.file.identity.host);
        name_sites(&naming, request, &snapshot);
        error = naming_close(&naming);
    }
    buffer_free(&snapshot);
    return error;
}
