process_sources = files(
  'calibrate.c',
  'calibrate_bare.c',
  'calibrate_landsat.c',
  'inspect.c',
  'registry.c',
)
