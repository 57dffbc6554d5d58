# With -Dfuzz=true, which scripts/fuzz sets, each target is a libFuzzer program. Other builds only compile them.
fuzz_sources = files('fuzz.c', 'rasters.c', 'service.c', 'store.c')
if get_option('fuzz')
  fuzz_sources += [api_sources, daemon_sources]
endif
# A target takes from this only what it needs. service.c comes first, and so replaces daemon/worker.c.
fuzz_support = static_library('fuzz_support', fuzz_sources, dependencies: daemon_libraries)

foreach name, needs : {
  'archive': formats,
  'envi': formats,
  'mat': formats,
  'messages': daemon_libraries,
  'mtl': formats,
  'netcdf': formats,
  'npy': formats,
  'orders': [base, openmp, declare_dependency(sources: files('../../workers/inputs.c'))],
  'paths': daemon_libraries,
  'phoenix': formats,
  'range': base,
  'request': daemon_libraries,
  'safetensors': formats,
  'settings': daemon_libraries,
}
  build_target(name, name + '.c', dependencies: needs, link_with: fuzz_support, link_args: '-fsanitize=fuzzer',
    target_type: get_option('fuzz') ? 'executable' : 'static_library')
endforeach
