process_sources = files(
  'inspect.c',
  'registry.c',
)
