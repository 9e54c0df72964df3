/* A stand-in OpenCL driver (ICD). Each build has its own STANDIN_API, so several load at once.
 * Any attribute is set by its name: CL_DEVICE_NAME gives its value, RAW_CL_DEVICE_NAME its very
 * bytes, SIZE_CL_DEVICE_NAME a false size, and ERROR_CL_DEVICE_NAME an error code. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl_icd.h>

#include "standin.h"

/* NVIDIA publishes no header for these. */
#define CL_DEVICE_PCI_BUS_ID_NV 0x4008
#define CL_DEVICE_PCI_SLOT_ID_NV 0x4009
#define CL_DEVICE_PCI_DOMAIN_ID_NV 0x400A

enum { MAX_DEVICES = 128 };
static cl_icd_dispatch dispatch;
static struct _cl_platform_id { cl_icd_dispatch *dispatch; } platform = {&dispatch};
static struct _cl_device_id { cl_icd_dispatch *dispatch; } devices[MAX_DEVICES];

struct question { int device; size_t room; void *out; size_t *size_out; };

static cl_int reply(struct question q, const char *name, const void *value, size_t size) {
    char key[96], raw[4096];
    snprintf(key, sizeof key, "ERROR_%s", name);
    cl_int error = number_setting(q.device, key, number_setting(q.device, "ERROR_INFO", 0));
    if (error) return error;
    snprintf(key, sizeof key, "RAW_%s", name);
    int length = bytes_setting(q.device, key, raw, sizeof raw);
    if (length >= 0) value = raw, size = length;
    if (q.out && q.room < size) return CL_INVALID_VALUE;
    if (q.out) memcpy(q.out, value, size);
    snprintf(key, sizeof key, "SIZE_%s", name);
    if (q.size_out) *q.size_out = number_setting(q.device, key, size);
    return CL_SUCCESS;
}

#define TEXT(name, fallback) \
    case name: { \
        const char *text = setting(q.device, #name, fallback); \
        return reply(q, #name, text, strlen(text) + 1); \
    }
#define NUMBER(name, type, fallback) \
    case name: { \
        type value = number_setting(q.device, #name, fallback); \
        return reply(q, #name, &value, sizeof value); \
    }
#define VALUE(name, type, ...) \
    case name: { \
        __typeof__(type) value = {__VA_ARGS__}; \
        return reply(q, #name, &value, sizeof value); \
    }

static cl_int platform_info(cl_platform_id id, cl_platform_info what, size_t room, void *out,
                            size_t *size_out) {
    struct question q = {MAX_DEVICES, room, out, size_out};
    switch (what) {
        TEXT(CL_PLATFORM_NAME, "Stand-in")
        TEXT(CL_PLATFORM_VENDOR, setting(DRIVER, "CL_DEVICE_VENDOR", "Stand-in"))
        TEXT(CL_PLATFORM_VERSION, "OpenCL 3.0 stand-in")
        TEXT(CL_PLATFORM_PROFILE, "FULL_PROFILE")
        TEXT(CL_PLATFORM_EXTENSIONS, "cl_khr_icd")
        TEXT(CL_PLATFORM_ICD_SUFFIX_KHR, STANDIN_API)
    }
    return CL_INVALID_VALUE;
}

static cl_int device_ids(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *out,
                         cl_uint *count_out) {
    misbehave(DRIVER, "DEVICES");
    cl_int error = number_setting(DRIVER, "ERROR_DEVICES", 0);
    if (error) return error;
    cl_uint count = 0;
    for (int i = 0; i < number_setting(DRIVER, "COUNT", 0) && i < MAX_DEVICES; i++) {
        if (!(type & number_setting(i, "CL_DEVICE_TYPE", CL_DEVICE_TYPE_GPU))) continue;
        devices[i].dispatch = &dispatch;
        if (out && count < room) out[count] = &devices[i];
        count++;
    }
    if (count_out) *count_out = count;
    return count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int device_info(cl_device_id id, cl_device_info what, size_t room, void *out,
                          size_t *size_out) {
    struct question q = {id - devices, room, out, size_out};
    misbehave(q.device, "QUERY");
    unsigned domain = 0, bus = 0, slot = 0, function = 0;
    sscanf(setting(q.device, "ADDRESS", ""), "%x:%x:%x.%x", &domain, &bus, &slot, &function);
    cl_uchar uuid[CL_UUID_SIZE_KHR] = {0};
    bytes_setting(q.device, "UUID", uuid, sizeof uuid);
    cl_device_fp_config ieee = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    switch (what) {
        NUMBER(CL_DEVICE_TYPE, cl_device_type, CL_DEVICE_TYPE_GPU)
        NUMBER(CL_DEVICE_VENDOR_ID, cl_uint, 0)
        TEXT(CL_DEVICE_NAME, setting(q.device, "NAME", "Stand-in GPU"))
        TEXT(CL_DEVICE_VENDOR, "Stand-in")
        TEXT(CL_DEVICE_VERSION, "OpenCL 3.0 stand-in")
        TEXT(CL_DRIVER_VERSION, "1.0")
        TEXT(CL_DEVICE_PROFILE, "FULL_PROFILE")
        TEXT(CL_DEVICE_EXTENSIONS, "")
        TEXT(CL_DEVICE_IL_VERSION, "")
        VALUE(CL_DEVICE_PLATFORM, cl_platform_id, &platform)
        NUMBER(CL_DEVICE_AVAILABLE, cl_bool, CL_TRUE)
        NUMBER(CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint, 128)
        NUMBER(CL_DEVICE_MAX_CLOCK_FREQUENCY, cl_uint, 1500)
        NUMBER(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS, cl_uint, 3)
        VALUE(CL_DEVICE_MAX_WORK_ITEM_SIZES, size_t[3], 1024, 1024, 64)
        NUMBER(CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t, 1024)
        NUMBER(CL_DEVICE_MAX_NUM_SUB_GROUPS, cl_uint, 0)
        NUMBER(CL_DEVICE_ADDRESS_BITS, cl_uint, 64)
        NUMBER(CL_DEVICE_GLOBAL_MEM_SIZE, cl_ulong, 64ull << 30)
        NUMBER(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong, 16ull << 30)
        NUMBER(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong, 48 << 10)
        NUMBER(CL_DEVICE_HOST_UNIFIED_MEMORY, cl_bool, CL_FALSE)
        NUMBER(CL_DEVICE_SINGLE_FP_CONFIG, cl_device_fp_config, ieee)
        NUMBER(CL_DEVICE_HALF_FP_CONFIG, cl_device_fp_config, ieee)
        NUMBER(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES, cl_bitfield, CL_QUEUE_PROFILING_ENABLE)
        NUMBER(CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES, cl_bitfield,
               CL_DEVICE_ATOMIC_ORDER_RELAXED | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP)
        NUMBER(CL_DEVICE_MUTABLE_DISPATCH_CAPABILITIES_KHR, cl_mutable_dispatch_fields_khr, 0)
        VALUE(CL_DEVICE_PARTITION_PROPERTIES, cl_device_partition_property, 0)
        VALUE(CL_DEVICE_PARTITION_TYPE, cl_device_partition_property, 0)

        case CL_DEVICE_UUID_KHR: return reply(q, "CL_DEVICE_UUID_KHR", uuid, sizeof uuid);
        NUMBER(CL_DEVICE_LUID_VALID_KHR, cl_bool, CL_FALSE)
        VALUE(CL_DEVICE_LUID_KHR, cl_uchar[CL_LUID_SIZE_KHR], 1, 2, 3, 4, 5, 6, 7, 8)
        VALUE(CL_DEVICE_PCI_BUS_INFO_KHR, cl_device_pci_bus_info_khr, .pci_domain = domain,
              .pci_bus = bus, .pci_device = slot, .pci_function = function)

        NUMBER(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV, cl_uint, 9)
        NUMBER(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV, cl_uint, 0)
        NUMBER(CL_DEVICE_REGISTERS_PER_BLOCK_NV, cl_uint, 65536)
        NUMBER(CL_DEVICE_WARP_SIZE_NV, cl_uint, 32)
        NUMBER(CL_DEVICE_PCI_DOMAIN_ID_NV, cl_uint, domain)
        NUMBER(CL_DEVICE_PCI_BUS_ID_NV, cl_uint, bus)
        NUMBER(CL_DEVICE_PCI_SLOT_ID_NV, cl_uint, slot)

        VALUE(CL_DEVICE_TOPOLOGY_AMD, cl_device_topology_amd,
              .pcie = {.type = CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD, .bus = bus, .device = slot,
                       .function = function})
        TEXT(CL_DEVICE_BOARD_NAME_AMD, "AMD Instinct MI300A")
        NUMBER(CL_DEVICE_PCIE_ID_AMD, cl_uint, 0x74a0)
        NUMBER(CL_DEVICE_WAVEFRONT_WIDTH_AMD, cl_uint, 64)

        case CL_DEVICE_PARTITION_MAX_SUB_DEVICES: { /* known only where a test sets it */
            cl_uint tiles = number_setting(q.device, "TILES", 0);
            if (!setting(q.device, "TILES", NULL)) break;
            return reply(q, "CL_DEVICE_PARTITION_MAX_SUB_DEVICES", &tiles, sizeof tiles);
        }
        NUMBER(CL_DEVICE_ID_INTEL, cl_uint, 0x0bd5)
        NUMBER(CL_DEVICE_NUM_SLICES_INTEL, cl_uint, 2)
        NUMBER(CL_DEVICE_NUM_SUB_SLICES_PER_SLICE_INTEL, cl_uint, 8)
        NUMBER(CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL, cl_uint, 8)
        NUMBER(CL_DEVICE_NUM_THREADS_PER_EU_INTEL, cl_uint, 8)
        VALUE(CL_DEVICE_SUB_GROUP_SIZES_INTEL, size_t[2], 16, 32)
    }
    return CL_INVALID_VALUE;
}

static cl_int platform_ids(cl_uint room, cl_platform_id *out, cl_uint *count_out) {
    static int started;
    if (!started++) misbehave(DRIVER, "INIT");
    cl_int error = number_setting(DRIVER, "ERROR_PLATFORMS", 0);
    if (error) return error;
    if (out && room) *out = &platform;
    if (count_out) *count_out = 1;
    return CL_SUCCESS;
}

static cl_int keep_device(cl_device_id id) { return CL_SUCCESS; }

static cl_icd_dispatch dispatch = {
    .clGetPlatformInfo = platform_info,
    .clGetDeviceIDs = device_ids,
    .clGetDeviceInfo = device_info,
    .clRetainDevice = keep_device,
    .clReleaseDevice = keep_device,
};

__attribute__((constructor)) static void on_load(void) { misbehave(DRIVER, "LOAD"); }

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return platform_ids;
    if (!strcmp(name, "clGetPlatformInfo")) return platform_info;
    return NULL;
}
