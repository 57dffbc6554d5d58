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
  'eigenpairs.c',
  'folds.c',
  'lanes.c',
  'moments.c',
  'pixel_stream.c',
  'proximity.c',
  'scan.c',
  'split.c',
  'team.c',
)
methods = declare_dependency(
  dependencies: kernels,
  link_with: static_library('methods', method_sources, dependencies: kernels))
