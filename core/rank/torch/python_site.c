#include "rank/torch/python_site.h"

#include "rank/callsite/python_callers.h"
#include "rank/torch/thread_name.h"
#include "rank/tracker/thread.h"

/* The interpreter has these, as for any extension. */
#pragma GCC visibility push(default)
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
#pragma GCC visibility pop

static const void *main_thread;

void python_site_set_main_thread(void)
{
    main_thread = python_own_thread();
}

struct site *python_site(void)
{
    struct map *sites = &own_thread->callers.sites;
    const void *thread = python_own_thread();
    struct site *site = python_callers_find(sites, NULL, thread);
    if (!own_thread->is_runtimes || !thread || !main_thread || (site && site->fit == FIT_USER) ||
        !thread_name_begins("pt_autograd"))
        return site;
    int gil = PyGILState_Ensure();
    site = python_callers_find(sites, NULL, main_thread);
    PyGILState_Release(gil);
    return site;
}
