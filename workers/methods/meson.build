method_sources = files(
  'calibration.c',
  'calibration_survey.c',
  'lanes.c',
)
methods = declare_dependency(
  dependencies: kernels,
  link_with: static_library('methods', method_sources, dependencies: kernels))
