library_sources += files('recorder.c', 'requests.c', 'spans.c')
