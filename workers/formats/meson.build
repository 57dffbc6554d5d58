format_sources = files(
  'gdal_support.c',
  'geotiff.c',
  'geotiff_header.c',
)
formats = declare_dependency(
  dependencies: [base, openmp, gdal, matio],
  link_with: static_library('formats', format_sources, dependencies: [base, openmp, gdal, matio]))
