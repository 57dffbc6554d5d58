method_sources = files(
)
methods = declare_dependency(
  dependencies: kernels,
  link_with: static_library('methods', method_sources, dependencies: kernels))
