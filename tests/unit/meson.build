cmocka = dependency('cmocka', required: false, disabler: true)
unit = declare_dependency(
  dependencies: [worker, cmocka],
  link_with: static_library('trial', 'trial.c', dependencies: [kernels, cmocka]))

# Each test_NAME.c is a cmocka program; tests/test_units.py runs them all.
foreach name : [
  'algebra',
  'base',
  'calibrate',
  'cnn',
  'device',
  'feed',
  'folds',
  'eigenpairs',
  'folder',
  'geotiff',
  'labels',
  'lanes',
  'manifold',
  'matching',
  'model',
  'probe',
  'reduction',
  'registration',
  'resample',
  'sandbox',
  'spectra',
  'svm',
  'team',
  'trial',
]
  executable('test_' + name, 'test_' + name + '.c', dependencies: unit)
endforeach

executable('rehearsal-worker', 'rehearsal.c', dependencies: worker)
executable('raster-dump', 'raster_dump.c', dependencies: formats)
shared_module('faulty-cuda', 'faulty_cuda.c', name_prefix: '', include_directories: root,
  dependencies: [openmp, dependency('dl')])
executable('test_account', 'test_account.c', '../../daemon/account.c', '../../daemon/line.c',
  dependencies: [base, cmocka])
