# Level Zero: an old loader with its API 1.4 headers, and a new loader, which comes without any.
debian libze1 libze-dev
conda_forge level-zero-1.33 level-zero=1.33
# Intel's driver 22.43 for Level Zero and OpenCL. Installed, it would be a platform in every test.
debian util-linux mount
debian_root intel-22 bookworm intel-opencl-icd libigdgmm12 libigc1 libigdfcl1 libze1 libdrm-dev
