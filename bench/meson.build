executable('calibrate_kernel', 'calibrate_kernel.c', dependencies: kernels)
executable('cube_cnn_resident', 'cube_cnn_resident.c', dependencies: [methods, formats])
executable('reduction_memory', 'reduction_memory.c', dependencies: methods)
executable('sar_in_memory', 'sar_in_memory.c', dependencies: methods)
