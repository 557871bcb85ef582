core_sources += files('flight_entry.c', 'kineto_event.c', 'tensors.c')
