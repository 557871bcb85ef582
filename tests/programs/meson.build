executable('tracer', 'tracer.c', 'faults.c', dependencies: rankfs, export_dynamic: true)
executable('check_ticks', 'check_ticks.c')
executable('old_kernel', 'old_kernel.c')
executable('handlers', 'handlers.c', dependencies: rankfs)
