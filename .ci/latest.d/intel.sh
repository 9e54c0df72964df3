# dpctl, and the compilers.
source "$ci/provision.d/base.sh"
debian util-linux mount ocl-icd-libopencl1
# Intel's driver 26 for Level Zero, Sysman and OpenCL, with the loader and the headers of both.
debian_root latest/intel-26 sid \
  libze-intel-gpu1 intel-opencl-icd libze1 libigdgmm12 libigc2 libigdfcl2 \
  libze-dev libze-intel-gpu-dev libc6 libstdc++6 libgcc-s1 linux-libc-dev
# Mesa's OpenCL, for its software device.
debian_root latest/mesa sid mesa-opencl-icd+
