core_sources += files('compact.c', 'decimal.c', 'mend.c', 'search.c', 'walk.c', 'write.c')
