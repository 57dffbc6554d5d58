executable('calibrate_kernel', 'calibrate_kernel.c', dependencies: kernels)
