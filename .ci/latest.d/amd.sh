debian gcc g++ libc6-dev debian-archive-keyring
source "$ci/provision.d/amd.sh" # the rig, and the older ROCm that some tests put into a wheel
# ROCm 7: HIP, HSA, AMD's OpenCL, ROCm SMI and AMD SMI, with their headers.
debian_root latest/rocm-7 experimental,sid \
  libamdhip64-7+ rocm-opencl-icd+ librocm-smi64-7+ libamd-smi27+ \
  libamdhip64-dev libhsa-runtime-dev librocm-smi-dev libamd-smi-dev opencl-c-headers linux-libc-dev
