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
    'ranks/rank.c', 'ranks/roster.c', 'ranks/transport.c',
    dependencies: worker_dependencies))

mpi = dependency('ompi-c', include_type: 'system', required: get_option('mpi'))
mpi_sources = files('ranks/mpi.c')
summary('MPI module', mpi.found(), bool_yn: true)
