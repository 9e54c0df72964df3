# Intel's driver 26 for Level Zero, Sysman and OpenCL, with its loader and the loader's headers.
debian_root latest/intel-26 sid \
  libze-intel-gpu1 intel-opencl-icd libze1 libze-dev libigdgmm12 libigc2 libigdfcl2 \
  libc6 libstdc++6 libgcc-s1 linux-libc-dev
