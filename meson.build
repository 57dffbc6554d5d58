project('swathd', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=3', 'debug=false'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DSWATHD_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes',
  '-fno-math-errno', '-fno-trapping-math',
  language: 'c')
root = include_directories('.')
program_dir = import('fs').parent(get_option('bindir')) / 'lib/swathd'

threads = dependency('threads')
math = cc.find_library('m')
openmp = dependency('openmp')
jansson = dependency('jansson')
sodium = dependency('libsodium')

subdir('base')
subdir('storage')
subdir('clients/console')
subdir('api')
subdir('daemon')
subdir('kernels')
subdir('workers')
subdir('tests/unit')
subdir('tests/fuzz')
subdir('bench')
subdir('systemd')

# The programs and the CUDA module sit side by side at the top of the build folder, and when installed.
swathd = executable('swathd', api_sources, daemon_sources, dependencies: daemon_libraries,
  install: true, install_dir: program_dir)
executable('swathd-worker', process_sources, dependencies: worker,
  install: true, install_dir: program_dir)
executable('swathd-launcher', launcher_sources, dependencies: storage, install: true, install_dir: program_dir)
# It is loaded into mpirun, which has no sanitizer's runtime.
shared_module('swathd-loopback', loopback_sources, name_prefix: '', override_options: ['b_sanitize=none'],
  install: true, install_dir: program_dir)
if mpi.found()
  shared_module('swathd-mpi', mpi_sources, name_prefix: '', dependencies: [base, mpi],
    install: true, install_dir: program_dir)
endif
if has_cuda
  shared_module('swathd-cuda', cuda_objects, name_prefix: '', dependencies: [base, cuda_runtime],
    install: true, install_dir: program_dir)
endif

# No installed file holds the prefix, so the tree works wherever it is put.
install_symlink('swathd', pointing_to: '../lib/swathd/swathd', install_dir: get_option('bindir'))
data_dir = get_option('datadir') / 'swathd'
install_data('README.md', 'CHANGELOG.md', 'LICENSE', install_dir: data_dir)
install_subdir('docs', install_dir: data_dir)
install_subdir('samples', install_dir: data_dir)
install_subdir('clients/curl-examples', install_dir: data_dir / 'clients')
custom_target('settings', output: 'swathd.conf', command: [swathd, '--print-config'], capture: true,
  install: true, install_dir: data_dir)
custom_target('man-page', input: 'man/swathd.8.in', output: 'swathd.8', capture: true,
  command: [find_program('man/make-page'), '@INPUT@', swathd], install: true, install_dir: get_option('mandir') / 'man8')
