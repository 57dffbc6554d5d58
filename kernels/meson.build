cpu_sources = files(
  'cpu/algebra.c',
  'cpu/backend.c',
  'cpu/calibrate.c',
  'cpu/chips.c',
  'cpu/cnn_predict.c',
  'cpu/cnn_tile.c',
  'cpu/cnn_train.c',
  'cpu/decide.c',
  'cpu/fft.c',
  'cpu/host.c',
  'cpu/narrow_product.c',
  'cpu/kpca.c',
  'cpu/lines.c',
  'cpu/neighbours.c',
  'cpu/paths.c',
  'cpu/nmf.c',
  'cpu/pixels.c',
  'cpu/points.c',
  'cpu/probe.c',
  'cpu/spectra.c',
  'cpu/svm_solve.c',
  'cpu/svm_sums.c',
  'cpu/tall.c',
  'cpu/warp.c',
  'cpu/whole_gram.c',
)
cuda_sources = [
  'cuda/algebra.cu',
  'cuda/backend.cu',
  'cuda/calibrate.cu',
  'cuda/chips.cu',
  'cuda/cnn_packed.cu',
  'cuda/cnn_predict.cu',
  'cuda/cnn_train.cu',
  'cuda/cnn_update.cu',
  'cuda/decide.cu',
  'cuda/kpca.cu',
  'cuda/kpca_fused.cu',
  'cuda/fft.cu',
  'cuda/library.cu',
  'cuda/lines.cu',
  'cuda/memory.cu',
  'cuda/neighbours.cu',
  'cuda/paths.cu',
  'cuda/nmf.cu',
  'cuda/pixels.cu',
  'cuda/points.cu',
  'cuda/probe.cu',
  'cuda/spectra.cu',
  'cuda/svm_solve.cu',
  'cuda/svm_sums.cu',
  'cuda/tall.cu',
  'cuda/warp.cu',
]

openblas = dependency('openblas', include_type: 'system')
fftw = dependency('fftw3f', include_type: 'system')
kernels = declare_dependency(
  dependencies: [base, fftw, openblas, openmp, dependency('dl')],
  link_with: static_library('kernels', 'device.c', cpu_sources, dependencies: [base, fftw, openblas, openmp]))

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
has_cuda = false
if nvcc.found()
  nvcc_release = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0]
  has_cuda = get_option('cuda').require(nvcc_release.version_compare('>=12'),
    error_message: 'nvcc is release ' + nvcc_release + '; CUDA Toolkit 12 or 13 is needed').allowed()
endif
summary('CUDA module', has_cuda, bool_yn: true)
if has_cuda
  nvcc_path = run_command('realpath', nvcc.full_path(), check: true).stdout().strip()
  toolkit = import('fs').parent(import('fs').parent(nvcc_path))
  cuda_runtime = [
    cc.find_library('cudart_static', dirs: [toolkit / 'lib64', toolkit / 'lib']),
    # The path is for the libraries that load on first use.
    declare_dependency(link_args: ['-lstdc++', '-ldl', '-lrt', '-Wl,-rpath,' + toolkit / 'lib64']),
  ]
  nvcc_flags = ['-std=c++17', '-O3', '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall', '-I' + meson.project_source_root()]
  if get_option('werror')
    nvcc_flags += ['-Werror=all-warnings', '-Xcompiler=-Werror']
  endif
  foreach architecture : get_option('gpu_architectures')
    nvcc_flags += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
  endforeach
  nvcc_flags += '-gencode=arch=compute_@0@,code=compute_@0@'.format(get_option('gpu_architectures')[-1])
  cuda_objects = generator(nvcc,
    output: '@BASENAME@.o',
    depfile: '@BASENAME@.d',
    arguments: nvcc_flags + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ).process(cuda_sources)
endif
