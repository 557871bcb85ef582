rank_modules += {'autorun': {
  'sources': files('autorun.c'),
  'include_directories': includes,
  # Else the constructors of the program's libraries would run twice.
  'link_args': '-Wl,-z,initfirst',
  'override_options': ['b_sanitize=none'],
}}
