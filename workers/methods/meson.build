method_sources = files(
  'accuracy.c',
  'band_survey.c',
  'calibration.c',
  'calibration_survey.c',
  'cnn_classify.c',
  'cnn_fit.c',
  'cnn_model.c',
  'cnn_samples.c',
  'cnn_train.c',
  'folds.c',
  'lanes.c',
  'proximity.c',
  'scan.c',
  'split.c',
)
methods = declare_dependency(
  dependencies: kernels,
  link_with: static_library('methods', method_sources, dependencies: kernels))
