# With -Dfuzz=true, which scripts/fuzz sets, each target is a libFuzzer program. Other builds only compile them.
fuzz_rasters = declare_dependency(
  dependencies: formats, link_with: static_library('fuzz_rasters', 'rasters.c', dependencies: formats))
fuzz_store = declare_dependency(sources: 'store.c', dependencies: storage)
fuzz_daemon = declare_dependency(
  dependencies: daemon_libraries,
  link_with: get_option('fuzz') ? static_library('fuzz_daemon', api_sources, daemon_sources,
    dependencies: daemon_libraries) : [])
fuzz_support = static_library('fuzz_support', 'fuzz.c', dependencies: base)

foreach name, needs : {
  'archive': [formats],
  'envi': [fuzz_rasters],
  'mat': [fuzz_rasters],
  'mtl': [formats],
  'netcdf': [fuzz_rasters],
  'npy': [fuzz_rasters],
  'paths': [fuzz_store, fuzz_daemon],
  'phoenix': [formats],
  'range': [fuzz_daemon],
  'safetensors': [formats],
  'settings': [fuzz_daemon],
}
  build_target(name, name + '.c', dependencies: needs, link_whole: fuzz_support, link_args: '-fsanitize=fuzzer',
    target_type: get_option('fuzz') ? 'executable' : 'static_library')
endforeach
