process_sources = files(
  'registry.c',
)
