#include "supervisor/capture.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "host/slots.h"
#include "inspect/children.h"
#include "store/run_folder.h"
#include "symbols/naming.h"

struct opened_binary {
    uint64_t key;
    struct object *object; /* NULL if it cannot be had */
};

static void naming_add_sites(struct naming *naming, const struct snapshot *snapshot,
                             const struct binaries *binaries, pid_t pid)
{
    struct table objects = {0};
    const struct snapshot_site *site;
    for (uint32_t row = 1; (site = snapshot_row(snapshot, SNAPSHOT_SITES, row)); row++) {
        char path[PATH_MAX];
        struct code_address address = code_address_of_site(snapshot, site);
        address.object = binary_plain_path(path, address.object);
        if (!site->binary || !naming_lacks(naming, &address))
            continue;
        size_t known = objects.count;
        uint64_t build = table_key(address.build_id, strlen(address.build_id), 0);
        struct opened_binary *opened =
            TABLE_ADD(&objects, struct opened_binary, table_key(path, strlen(path), build));
        if (opened && objects.count > known)
            opened->object = binaries_open_build(binaries, pid, path, address.build_id);
        if (opened && opened->object)
            names_learn(&naming->names, &address, opened->object);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&objects.slots, struct opened_binary); i++)
        object_close(BUFFER_ITEMS(&objects.slots, struct opened_binary)[i].object);
    table_free(&objects);
}

struct capture {
    const struct capture_request *request;
    struct inspection inspection;
    struct child_views children;
    struct naming naming;
    struct snapshot stacks;

    /* The process whose threads are being put, and its row if it is a child. */
    const struct inspection *process;
    uint32_t child;
};

static void put_native(struct capture *capture, const struct native_frame *frame)
{
    struct object *object = frame->module ? frame->module->object : NULL;
    struct code_address address = native_frame_address(frame);
    if (object && naming_lacks(&capture->naming, &address))
        names_learn(&capture->naming.names, &address, object);
    names_put_frames(&capture->naming.names, &address, &capture->stacks);
}

/* Returns whether it is where a worker of multiprocessing begins. */
static bool put_python(struct capture *capture, const struct python_frame *frame)
{
    struct python_position position = {0};
    const struct inspection *inspection = capture->process;
    if (python_frame_position(&inspection->python, &inspection->process, frame, &position))
        names_put_python(&capture->naming.names, buffer_string(&position.file), position.line,
                         buffer_string(&position.function), &capture->stacks);
    bool is_start = !strcmp(buffer_string(&position.function), "_bootstrap") &&
                    strstr(buffer_string(&position.file), "/multiprocessing/process.py");
    buffer_free(&position.file);
    buffer_free(&position.function);
    return is_start;
}

/* A forked worker has its parent's frames beneath its own, but never returns to them. */
static void put_frames(struct capture *capture, const struct thread_view *view)
{
    for (struct view_cursor at = {0}; thread_view_next_frame(view, &at);)
        if (at.native)
            put_native(capture, at.native);
        else if (put_python(capture, at.python) && capture->child)
            return;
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
            names_put_python(&capture->naming.names, file + 1, (uint32_t)strtoul(line, NULL, 10),
                             function + 1, &capture->stacks);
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
        .child = capture->child,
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
        .cut = capture->process->missing,
    };
    put_thread(capture, &view);
    buffer_free(&view.doing);
}

static void put_process(struct capture *capture, const struct inspection *process, uint32_t child,
                        bool has_crashed)
{
    capture->process = process;
    capture->child = child;
    for (size_t i = 0; i < BUFFER_COUNT(&process->views, struct thread_view); i++)
        put_thread(capture, &BUFFER_ITEMS(&process->views, struct thread_view)[i]);
    if (!process->views.size && has_crashed)
        put_crash_alone(capture);
}

static void put_child(struct capture *capture, struct child_view *view)
{
    struct snapshot *stacks = &capture->stacks;
    const struct capture_request *request = capture->request;
    struct proc_stat stat;
    struct stack_child child = {
        .pid = view->inspection.process.pid,
        .parent = (uint32_t)view->parent,
        .waiter = view->waiter,
    };
    proc_stat(child.pid, 0, &stat);
    child.name = snapshot_add_text(stacks, stat.name);
    child.command = snapshot_add_text(stacks, buffer_string(&view->command));
    child.missing = snapshot_add_text(stacks, view->inspection.missing);
    if (child.pid == request->crashed_child) {
        child.signal = request->childs_crash->signal;
        child.exception = snapshot_add_text(stacks, request->childs_crash->text);
    }
    uint32_t before = snapshot_count(stacks, SNAPSHOT_STACKS);
    put_process(capture, &view->inspection, snapshot_count(stacks, SNAPSHOT_CHILDREN) + 1,
                child.pid == request->crashed_child);
    child.first_thread = snapshot_count(stacks, SNAPSHOT_STACKS) > before ? before + 1 : 0;
    snapshot_add(stacks, SNAPSHOT_CHILDREN, &child);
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

/* Fills an empty `snapshot` if one goes with the latest heartbeat. */
static void read_snapshot(struct rank_store *store, struct state state, struct buffer *snapshot)
{
    if (state_read_snapshot(store, &state, snapshot))
        snapshot->size = 0;
}

int capture_stacks(const struct capture_request *request)
{
    struct capture capture = {.request = request};
    struct stacks_capture row = {
        .cause = request->cause,
        .time = request->time ?: time_now(CLOCK_REALTIME),
        .uptime = request->uptime,
    };
    const struct crashed_thread crashed = {request->crashed, request->registers};
    bool has_crashed = request->crashed && !request->crashed_child;
    inspection_open(&capture.inspection, request->pid, request->binaries);
    int refusal = inspection_look(&capture.inspection, has_crashed ? &crashed : NULL);
    /* A rank that waits for another, or has crashed, waits for none of its children. */
    if (!refusal && request->cause != STACKS_STALL && request->cause != STACKS_CRASH)
        child_views_take(&capture.children, &capture.inspection, request->crashed_child, &crashed);

    struct rank_store store;
    struct state state;
    struct buffer snapshot = {0};
    int error = slot_open(&store, &state, request->run, request->slot);
    if (!error) {
        read_snapshot(&store, state, &snapshot);
        naming_open(&capture.naming, request->run, request->run, state.file.identity.host);
        put_process(&capture, &capture.inspection, 0, has_crashed);
        for (size_t i = 0; i < capture.children.count; i++)
            put_child(&capture, capture.children.views[i]);
        name_sites(&capture.naming, request, &snapshot);
        naming_close(&capture.naming);
        row.missing = snapshot_add_text(&capture.stacks, capture.inspection.missing);
        snapshot_add(&capture.stacks, SNAPSHOT_CAPTURE, &row);
        /* One that comes too late must not take the place of the last that was in time. */
        if (refusal != -ESRCH || has_crashed || !stacks_exist(&store))
            error = stacks_store(&store, state.file.header, &capture.stacks);
    }
    slot_close(&store, &state.file.identity);
    buffer_free(&snapshot);
    child_views_free(&capture.children);
    inspection_close(&capture.inspection);
    snapshot_free(&capture.stacks);
    return error;
}

int capture_site_names(const struct capture_request *request)
{
    struct rank_store store = rank_store_of(request->run, request->slot, O_RDONLY);
    struct state state;
    struct buffer snapshot = {0};
    int error = state_read(&store, &state);
    if (!error)
        read_snapshot(&store, state, &snapshot);
    rank_store_close(&store);
    if (snapshot.size) {
        struct naming naming;
        naming_open(&naming, request->run, request->run, state.file.identity.host);
        name_sites(&naming, request, &snapshot);
        error = naming_close(&naming);
    }
    buffer_free(&snapshot);
    return error;
}
