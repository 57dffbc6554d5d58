gdal = dependency('gdal', include_type: 'system')

subdir('formats')
subdir('methods')
subdir('processes')

# All of the worker but its processes, so that a test can supply its own.
worker_dependencies = [methods, formats, sodium, dependency('libseccomp')]
worker = declare_dependency(
  dependencies: worker_dependencies,
  link_with: static_library('worker',
    'cores.c', 'describe.c', 'inputs.c', 'job.c', 'main.c', 'outputs.c', 'sandbox.c', 'slots.c',
    dependencies: worker_dependencies))
