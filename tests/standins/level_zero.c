/* A Level Zero driver with no hardware, for the real loader's ZE_ENABLE_ALT_DRIVERS.
 * Members get different numbers, so that a key that reads the wrong one shows.
 * With OLD it is a driver of API 1.3: no zeInitDrivers, no zesInit, and no extension struct. */
#include <pthread.h>

#include "level_zero_sysman.h"

static int driver;
static ze_result_t start_result;

#define ENTER_CORE(handle, call) \
    node *at = (node *)(handle); \
    ENTER(at->card, call)

static void start(void) {
    node *found[MAX_CARDS * MAX_TILES];
    misbehave(DRIVER, "INIT");
    apply_mask();
    core_serves_sysman = getenv("ZES_ENABLE_SYSMAN") && !strcmp(getenv("ZES_ENABLE_SYSMAN"), "1");
    start_result = root_devices(found) ? OK : ZE_RESULT_ERROR_UNINITIALIZED;
    start_result = number_setting(DRIVER, "RESULT_INIT", start_result);
}

static ze_result_t init(ze_init_flags_t flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return start_result;
}

static ze_result_t drivers(uint32_t *count, ze_driver_handle_t *out) {
    if (to_fill(count, out, !start_result)) *out = (void *)&driver;
    return OK;
}

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *out, ze_init_driver_type_desc_t *wanted) {
    if (wanted->stype != ZE_STRUCTURE_TYPE_INIT_DRIVER_TYPE_DESC) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    return init(0) ? start_result : drivers(count, out);
}

static ze_result_t api_version(ze_driver_handle_t handle, ze_api_version_t *version) {
    *version = ZE_MAKE_VERSION(1, (is_old() ? 3 : 13));
    return OK;
}

static ze_result_t driver_properties(ze_driver_handle_t handle, ze_driver_properties_t *p) {
    p->driverVersion = number_setting(DRIVER, "VERSION", 0x01030000 + 33276);
    return OK;
}

static ze_result_t extensions(ze_driver_handle_t handle, uint32_t *count, ze_driver_extension_properties_t *p) {
    static const char *names[] = {
        ZE_PCI_PROPERTIES_EXT_NAME,       ZE_EU_COUNT_EXT_NAME,
        ZE_DEVICE_LUID_EXT_NAME,          ZE_BFLOAT16_CONVERSIONS_EXT_NAME,
        ZE_BINDLESS_IMAGE_EXP_NAME,       ZE_CACHELINE_SIZE_EXT_NAME,
        ZE_DEVICE_VECTOR_SIZES_EXT_NAME,  ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_NAME,
        ZE_EXTERNAL_SEMAPHORES_EXTENSION_NAME, ZE_INTEL_GET_DRIVER_VERSION_STRING_EXP_NAME,
    };
    for (uint32_t i = 0, n = to_fill(count, p, is_old() ? 1 : sizeof names / sizeof *names); i < n; i++) {
        strcpy(p[i].name, names[i]);
        p[i].version = ZE_MAKE_VERSION(1, 0);
    }
    return OK;
}

/* As Intel's does, it writes no terminator, and takes only its own handle, not the loader's. */
static ze_result_t version_string(ze_driver_handle_t handle, char *text, size_t *size) {
    static const char version[] = "1.6.33276+22";
    if (handle != (void *)&driver) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    if (*size) memcpy(text, version, *size);
    else *size = strlen(version);
    return OK;
}

static ze_result_t extension_function(ze_driver_handle_t handle, const char *name, void **function) {
    if (strcmp(name, "zeIntelGetDriverVersionString")) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    *function = version_string;
    return OK;
}

static ze_result_t devices(ze_driver_handle_t handle, uint32_t *count, ze_device_handle_t *out) {
    node *found[MAX_CARDS * MAX_TILES];
    if (setting(DRIVER, "RESULT_DEVICES", NULL)) return number_setting(DRIVER, "RESULT_DEVICES", 0);
    return give_handles(count, out, found, root_devices(found));
}

static ze_result_t sub_devices(ze_device_handle_t device, uint32_t *count, ze_device_handle_t *out) {
    ENTER_CORE(device, "SUB_DEVICES");
    node *found[MAX_TILES];
    int has_none = at->tile != WHOLE || is_hierarchy("FLAT");
    return give_handles(count, out, found, has_none ? 0 : shown_sub_devices(at->card, found));
}

static ze_result_t root_device(ze_device_handle_t device, ze_device_handle_t *out) {
    ENTER_CORE(device, "ROOT_DEVICE");
    *out = is_sub_device(at) && !is_hierarchy("FLAT") ? (void *)node_of(at->card, WHOLE) : NULL;
    return OK;
}

static void extend_properties(node *at, ze_base_properties_t *link) {
    switch ((int)link->stype) {
    case ZE_STRUCTURE_TYPE_EU_COUNT_EXT:
        ((ze_eu_count_ext_t *)link)->numTotalEUs = number_setting(at->card, "EUS", 448) * stacks_of(at);
        break;
    case ZE_STRUCTURE_TYPE_DEVICE_IP_VERSION_EXT:
        ((ze_device_ip_version_ext_t *)link)->ipVersion = number_setting(at->card, "IP_VERSION", 0x030f0007);
        break;
    case ZE_STRUCTURE_TYPE_DEVICE_LUID_EXT_PROPERTIES: {
        ze_device_luid_ext_properties_t *p = (void *)link;
        p->nodeMask = bytes_setting(at->card, "LUID", p->luid.id, sizeof p->luid.id) > 0;
        break;
    }
    case ZE_STRUCTURE_TYPE_MUTABLE_COMMAND_LIST_EXP_PROPERTIES:
        ((ze_mutable_command_list_exp_properties_t *)link)->mutableCommandFlags =
            number_setting(at->card, "MUTABLE_FLAGS", 0x4f);
        break;
    case ZE_INTEL_DEVICE_BLOCK_ARRAY_EXP_PROPERTIES:
        ((ze_intel_device_block_array_exp_properties_t *)link)->flags = ZE_INTEL_DEVICE_EXP_FLAG_2D_BLOCK_LOAD;
        break;
    case ZE_STRUCTURE_TYPE_INTEL_XE_DEVICE_EXP_PROPERTIES:
        *(ze_intel_xe_device_exp_properties_t *)link = (ze_intel_xe_device_exp_properties_t){
            link->stype, link->pNext, stack_count(at->card), 3, 5, 14, 8, 7, 32};
    }
}

static ze_result_t properties(ze_device_handle_t device, ze_device_properties_t *p) {
    ENTER_CORE(device, "PROPERTIES");
    write_identity(at->card, at->tile, p);
    p->flags = number_setting(at->card, "FLAGS", ZE_DEVICE_PROPERTY_FLAG_ECC);
    if (is_sub_device(at) && !is_hierarchy("FLAT")) p->flags |= ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE;
    p->subdeviceId = is_sub_device(at) ? at->tile : 0;
    p->coreClockRate = 1600, p->maxMemAllocSize = 48 * GIB, p->maxHardwareContexts = 65536;
    p->numThreadsPerEU = 7, p->physicalEUSimdWidth = 16, p->numEUsPerSubslice = 8;
    p->numSubslicesPerSlice = 15, p->numSlices = 4 * stacks_of(at);
    p->timerResolution = p->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 ? 12500000 : 80;
    p->timestampValidBits = 36, p->kernelTimestampValidBits = 32;
    EACH_EXTENSION(link, p) extend_properties(at, link);
    return OK;
}

static ze_result_t pci(ze_device_handle_t device, ze_pci_ext_properties_t *p) {
    ENTER_CORE(device, "PCI");
    write_address(at->card, &p->address.domain);
    p->maxSpeed = (ze_pci_speed_ext_t){5, 16, 63015384615};
    return OK;
}

static ze_result_t compute(ze_device_handle_t device, ze_device_compute_properties_t *p) {
    ENTER_CORE(device, "COMPUTE");
    uint32_t groups = number_setting(at->card, "MAX_GROUPS", 1 << 20);
    *p = (ze_device_compute_properties_t){
        p->stype, p->pNext, 1024, 1000, 512, 256, groups, groups - 1, groups - 2, 131072, 2, {32, 16}};
    return OK;
}

static ze_result_t module(ze_device_handle_t device, ze_device_module_properties_t *p) {
    ENTER_CORE(device, "MODULE_PROPERTIES");
    p->spirvVersionSupported = ZE_MAKE_VERSION(1, 2);
    p->flags = number_setting(at->card, "MODULE_FLAGS", 7);
    /* No two of the seven flags are in the same set of these three. */
    p->fp16flags = 0x55, p->fp32flags = 0x66, p->fp64flags = p->flags & ZE_DEVICE_MODULE_FLAG_FP64 ? 0x78 : 0;
    p->maxArgumentsSize = 2048, p->printfBufferSize = 4 << 20;
    return OK;
}

static ze_result_t queue_groups(ze_device_handle_t device, uint32_t *count, ze_command_queue_group_properties_t *p) {
    ENTER_CORE(device, "QUEUE_GROUPS");
    for (uint32_t i = 0, n = to_fill(count, p, 2); i < n; i++) {
        p[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY | (i ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0);
        p[i].numQueues = i ? 1 : 7, p[i].maxMemoryFillPatternSize = 128;
    }
    return OK;
}

static ze_result_t memories(ze_device_handle_t device, uint32_t *count, ze_device_memory_properties_t *p) {
    ENTER_CORE(device, "MEMORY");
    if (!to_fill(count, p, 1)) return OK;
    uint64_t size = stacks_of(at) * number_setting(at->card, "MEMORY", 64 * GIB);
    p->maxClockRate = 3200, p->maxBusWidth = number_setting(at->card, "BUS_WIDTH", 4096);
    p->totalSize = size / 16 * 15;
    strcpy(p->name, "HBM");
    EACH_EXTENSION(link, p) if (link->stype == ZE_STRUCTURE_TYPE_DEVICE_MEMORY_EXT_PROPERTIES) {
        ze_device_memory_ext_properties_t *details = (void *)link;
        details->physicalSize = size;
        details->readBandwidth = 1638 * stacks_of(at), details->writeBandwidth = 1500 * stacks_of(at);
        details->bandwidthUnit = ZE_BANDWIDTH_UNIT_BYTES_PER_NANOSEC;
    }
    return OK;
}

static ze_result_t memory_access(ze_device_handle_t device, ze_device_memory_access_properties_t *p) {
    ENTER_CORE(device, "ACCESS");
    *p = (ze_device_memory_access_properties_t){p->stype, p->pNext, 1, 3, 7, 9, 0};
    return OK;
}

static ze_result_t caches(ze_device_handle_t device, uint32_t *count, ze_device_cache_properties_t *p) {
    ENTER_CORE(device, "CACHE");
    if (!to_fill(count, p, 1)) return OK;
    /* Intel's driver refuses this call if it does not know the chained struct. */
    if (is_old() && p->pNext) return ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION;
    p->cacheSize = (192 << 20) * stacks_of(at);
    EACH_EXTENSION(link, p) if ((int)link->stype == ZE_STRUCTURE_TYPE_DEVICE_CACHELINE_SIZE_EXT)
        ((ze_device_cache_line_size_ext_t *)link)->cacheLineSize = 64;
    return OK;
}

static ze_result_t images(ze_device_handle_t device, ze_device_image_properties_t *p) {
    ENTER_CORE(device, "IMAGES");
    *p = (ze_device_image_properties_t){p->stype, p->pNext, 32768, 16384, 2048, 1 << 27, 1024, 16, 128, 96};
    EACH_EXTENSION(link, p) {
        ze_device_pitched_alloc_exp_properties_t *extent = (void *)link;
        ze_pitched_alloc_2dimage_linear_pitch_exp_info_t *pitch = (void *)link;
        if ((int)link->stype == ZE_STRUCTURE_TYPE_PITCHED_ALLOC_DEVICE_EXP_PROPERTIES)
            extent->maxImageLinearWidth = 8192, extent->maxImageLinearHeight = 4096;
        if ((int)link->stype == ZE_STRUCTURE_TYPE_PITCHED_ALLOC_2DIMAGE_LINEAR_PITCH_EXP_INFO)
            pitch->pitchAlign = 64, pitch->maxSupportedPitch = 262144;
    }
    return OK;
}

/* Like Intel's, it leaves the widths of double out. */
static ze_result_t vector_widths(void *device, uint32_t *count, ze_device_vector_width_properties_ext_t *p) {
    ENTER_CORE(device, "VECTOR_WIDTHS");
    for (uint32_t i = 0, n = to_fill(count, p, 2); i < n; i++) {
        uint32_t k = i + 1;
        p[i] = (ze_device_vector_width_properties_ext_t){
            p[i].stype, p[i].pNext, 16 * k, 16 * k, 8 * k, 4 * k, k, 3 * k, 0, 7 * k,
            15 * k, 9 * k, 5 * k, 2 * k, 6 * k, 0, 10 * k};
    }
    return OK;
}

/* Unified Runtime lists no device without this answer. */
static ze_result_t peer(ze_device_handle_t device, ze_device_handle_t other, ze_device_p2p_properties_t *p) {
    p->flags = 0;
    return OK;
}

/* The linker gives this to the loader as every table that we do not define. */
ze_result_t empty_table(ze_api_version_t version, void *table) { return OK; }

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t version, ze_global_dditable_t *table) {
    if (!number_setting(DRIVER, "NO_ZE_INIT", 0)) table->pfnInit = init;
    offer(table, 1, init_drivers, version, 10);
    return OK;
}

ze_result_t zeGetDriverProcAddrTable(ze_api_version_t version, ze_driver_dditable_t *table) {
    table->pfnGet = drivers;
    table->pfnGetApiVersion = api_version;
    table->pfnGetProperties = driver_properties;
    table->pfnGetExtensionProperties = extensions;
    table->pfnGetExtensionFunctionAddress = extension_function;
    return OK;
}

ze_result_t zeGetDeviceProcAddrTable(ze_api_version_t version, ze_device_dditable_t *table) {
    table->pfnGet = devices;
    table->pfnGetSubDevices = sub_devices;
    table->pfnGetProperties = properties;
    table->pfnGetComputeProperties = compute;
    table->pfnGetModuleProperties = module;
    table->pfnGetCommandQueueGroupProperties = queue_groups;
    table->pfnGetMemoryProperties = memories;
    table->pfnGetMemoryAccessProperties = memory_access;
    table->pfnGetCacheProperties = caches;
    table->pfnGetImageProperties = images;
    table->pfnGetP2PProperties = peer;
    table->pfnPciGetPropertiesExt = pci;
    offer(table, 18, root_device, version, 7);
    offer(table, 21, vector_widths, version, 13);
    return OK;
}
