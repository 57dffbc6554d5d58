base = declare_dependency(
  include_directories: root,
  dependencies: [threads, math, jansson],
  link_with: static_library('base', 'error.c', 'json.c', 'log.c', 'loop.c', 'message.c', 'scope.c',
    'json_bounds.c',
    'meter.c',
    'json_write.c',
    'size_text.c',
    'timestamp.c',
    'beside.c',
    include_directories: root, dependencies: [threads, jansson]))
