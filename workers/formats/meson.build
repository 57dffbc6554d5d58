format_sources = files(
  'archive.c',
  'array.c',
  'blocks.c',
  'dataset.c',
  'envi.c',
  'envi_header.c',
  'folder.c',
  'gdal_support.c',
  'georeference.c',
  'geotiff.c',
  'geotiff_header.c',
  'labels.c',
  'landsat.c',
  'landsat_coefficients.c',
  'landsat_sensors.c',
  'mat.c',
  'model.c',
  'mtl.c',
  'npy.c',
  'png.c',
  'preview.c',
  'raster.c',
  'tiff.c',
)
format_libraries = [base, openmp, gdal, matio, dependency('libtiff-4', version: '>=4.5'), dependency('libdeflate')]
formats = declare_dependency(
  dependencies: format_libraries,
  link_with: static_library('formats', format_sources, dependencies: format_libraries))
