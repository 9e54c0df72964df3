/* Debian's headers end at API 1.4. These are the later items that we use, declared by us.
 * tests/adapters/level_zero/test_headers.py also checks our structs against newer real headers. */
#pragma once
#include <level_zero/ze_ddi.h>
#include <level_zero/zes_ddi.h>
#if __has_include(<level_zero/ze_intel_gpu.h>)
#include <level_zero/ze_intel_gpu.h>
#endif

#define CHAINED uint32_t stype; void *pNext

#ifndef ZE_DEVICE_IP_VERSION_EXT_NAME
enum {
    ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT = 0x1000f,
    ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES = 0x20015,
    ZE_STRUCTURE_TYPE_PITCHED_ALLOC_DEVICE_EXP_PROPERTIES = 0x2001d,
    ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC = 0x20021,
    ZE_STRUCTURE_TYPE_DEVICE_CACHELINE_SIZE_EXT = 0x20028,
    ZE_STRUCTURE_TYPE_DEVICE_VECTOR_WIDTH_PROPERTIES_EXT = 0x20029,
    ZE_STRUCTURE_TYPE_PITCHED_ALLOC_2DIMAGE_LINEAR_PITCH_EXP_INFO = 0x20038,
    ZES_STRUCTURE_TYPE_DEVICE_EXT_PROPERTIES = 0x2d,
    ZES_STRUCTURE_TYPE_SUBDEVICE_EXP_PROPERTIES = 0x20004,
    ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_ARGUMENTS = ZE_BIT(0),
    ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_COUNT = ZE_BIT(1),
    ZE_MUTABLE_COMMAND_EXP_FLAG_GROUP_SIZE = ZE_BIT(2),
    ZE_MUTABLE_COMMAND_EXP_FLAG_GLOBAL_OFFSET = ZE_BIT(3),
    ZE_MUTABLE_COMMAND_EXP_FLAG_KERNEL_INSTRUCTION = ZE_BIT(6),
};
#define ZE_BFLOAT16_CONVERSIONS_EXT_NAME "ZE_extension_bfloat16_conversions"
#define ZE_BINDLESS_IMAGE_EXP_NAME "ZE_experimental_bindless_image"
#define ZE_CACHELINE_SIZE_EXT_NAME "ZE_extension_device_cache_line_size"
#define ZE_DEVICE_VECTOR_SIZES_EXT_NAME "ZE_extension_device_vector_sizes"
#define ZE_EXTERNAL_SEMAPHORES_EXTENSION_NAME "ZE_extension_external_semaphores"

typedef struct { CHAINED; uint32_t flags; } ze_init_driver_type_desc_t;
typedef struct { CHAINED; uint32_t ipVersion; } ze_device_ip_version_ext_t;
typedef struct { CHAINED; size_t cacheLineSize; } ze_device_cache_line_size_ext_t;
typedef struct {
    CHAINED;
    uint32_t mutableCommandListFlags, mutableCommandFlags;
} ze_mutable_command_list_exp_properties_t;
typedef struct {
    CHAINED;
    size_t maxImageLinearWidth, maxImageLinearHeight;
} ze_device_pitched_alloc_exp_properties_t;
typedef struct {
    CHAINED;
    size_t pitchAlign, maxSupportedPitch;
} ze_pitched_alloc_2dimage_linear_pitch_exp_info_t;
#define WIDTHS(sort)                                                                    \
    sort##_vector_width_char, sort##_vector_width_short, sort##_vector_width_int,       \
        sort##_vector_width_long, sort##_vector_width_float, sort##_vector_width_double, \
        sort##_vector_width_half
typedef struct {
    CHAINED;
    uint32_t vector_width_size, WIDTHS(preferred), WIDTHS(native);
} ze_device_vector_width_properties_ext_t;

typedef struct { uint8_t id[16]; } zes_uuid_t;
typedef struct { CHAINED; zes_uuid_t uuid; uint32_t type, flags; } zes_device_ext_properties_t;
typedef struct { CHAINED; uint32_t subdeviceId; zes_uuid_t uuid; } zes_subdevice_exp_properties_t;
#endif

/* From compute-runtime's ze_intel_gpu.h, which no release of the loader has. */
#ifndef ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_NAME
enum {
    ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_PROPERTIES = 0x30007,
    ZE_STRUCTURE_TYPE_INTEL_XE_DEVICE_EXP_PROPERTIES = 0x30021,
    ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_STORE = ZE_BIT(0),
    ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_LOAD = ZE_BIT(1),
};
#define ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_NAME "ZE_intel_experimental_device_block_array_properties"
#define ZE_INTEL_GET_DRIVER_VERSION_STRING_EXP_NAME "ZE_intel_get_driver_version_string"

typedef struct { CHAINED; uint32_t flags; } ze_intel_device_block_array_exp_properties_t;
typedef struct {
    CHAINED;
    uint32_t numXeStacks, numXeRegionsPerStack, numXeClustersPerRegion, numXeCorePerCluster,
        numExecutionEnginesPerXeCore, maxNumHwThreadsPerExecutionEngine, maxNumLanesPerHwThread;
} ze_intel_xe_device_exp_properties_t;
#endif
