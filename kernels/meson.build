cpu_sources = files(
  'cpu/backend.c',
  'cpu/probe.c',
)
cuda_sources = [
  'cuda/backend.cu',
  'cuda/probe.cu',
]

kernels = declare_dependency(
  dependencies: [base, openmp, dependency('dl')],
  link_with: static_library('kernels', 'device.c', cpu_sources, dependencies: [base, openmp]))

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  nvcc_path = run_command('realpath', nvcc.full_path(), check: true).stdout().strip()
  toolkit = import('fs').parent(import('fs').parent(nvcc_path))
  cuda_runtime = [
    cc.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib']),
    declare_dependency(link_args: ['-lstdc++', '-ldl', '-lrt']),
  ]
  nvcc_flags = ['-std=c++17', '-O3', '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall', '-I' + meson.project_source_root()]
  if get_option('werror')
    nvcc_flags += ['-Werror=all-warnings', '-Xcompiler=-Werror']
  endif
  foreach architecture : get_option('cuda_architectures')
    nvcc_flags += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
  endforeach
  nvcc_flags += '-gencode=arch=compute_@0@,code=compute_@0@'.format(get_option('cuda_architectures')[-1])
  cuda_objects = generator(nvcc,
    output: '@BASENAME@.o',
    depfile: '@BASENAME@.d',
    arguments: nvcc_flags + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ).process(cuda_sources)
endif
