debian gcc g++ libc6-dev linux-libc-dev util-linux mount debian-archive-keyring patchelf
# ROCm 7: HIP, HSA, AMD's OpenCL, ROCm SMI and AMD SMI, with their headers.
debian_root latest/rocm-7 experimental,sid \
  libamdhip64-7+ rocm-opencl-icd+ librocm-smi64-7+ libamd-smi27+ \
  libamdhip64-dev libhsa-runtime-dev librocm-smi-dev libamd-smi-dev opencl-c-headers linux-libc-dev
