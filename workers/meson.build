gdal = dependency('gdal', include_type: 'system')
matio = dependency('matio', include_type: 'system')

subdir('formats')
subdir('methods')
subdir('processes')
