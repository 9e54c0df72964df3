/* A stand-in for libnvidia-ml.so.1. nvml.py lists its settings. The defaults are an H200's. */
#define STANDIN_API "NVML"
#include "standin.h"

#include <nvml.h>
#include <pthread.h>
#include <stdint.h>

static int users;
static intptr_t first_handle = 1;

/* As measured on driver 580: a forked child must start again, and its old handles are invalid. */
static void forget(void) { users = 0, first_handle += 1 << 16; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget); }

/* Devices are numbered with the cards first, and then all their slices. */
static nvmlDevice_t handle_of(int gpu) { return (nvmlDevice_t)(first_handle + gpu); }
static int is_slice(int gpu) { return gpu >= number_setting(DRIVER, "CARDS", 0); }

/* A file can change the driver of a running process from outside. */
static int file_exists(int gpu, const char *name) { return !access(setting(gpu, name, ""), F_OK); }

static nvmlReturn_t enter(int gpu, const char *call) {
    char error[96];
    if (!users) return NVML_ERROR_UNINITIALIZED;
    if (gpu < 0 || gpu >= number_setting(DRIVER, "COUNT", 0)) return NVML_ERROR_INVALID_ARGUMENT;
    misbehave(gpu, call);
    while (file_exists(gpu, "HANG_WHILE")) usleep(10000);
    if (number_setting(gpu, "LOST", 0) || file_exists(gpu, "LOST_WHILE")) return NVML_ERROR_GPU_IS_LOST;
    if (number_setting(gpu, "DENIED", 0)) return NVML_ERROR_NO_PERMISSION;
    snprintf(error, sizeof error, "ERROR_%s", call);
    return number_setting(gpu, error, NVML_SUCCESS);
}

/* Starts each call about a device, and declares `gpu`. */
#define ENTER(call)                            \
    int gpu = (intptr_t)device - first_handle; \
    nvmlReturn_t entry = enter(gpu, call);     \
    if (entry) return entry

/* The real library refuses a slice's handle in most calls. */
#define ENTER_CARD(call) \
    ENTER(call);         \
    if (is_slice(gpu)) return NVML_ERROR_INVALID_ARGUMENT

#define CARD_NUMBER(function, type, name, fallback)          \
    nvmlReturn_t function(nvmlDevice_t device, type *value) { \
        ENTER_CARD(name);                                    \
        *value = number_setting(gpu, name, fallback);        \
        return NVML_SUCCESS;                                 \
    }

static nvmlReturn_t give_text(int gpu, const char *raw, const char *text, char *out, unsigned room) {
    if (bytes_setting(gpu, raw, out, room) >= 0) return NVML_SUCCESS;
    if (strlen(text) >= room) return NVML_ERROR_INSUFFICIENT_SIZE;
    strcpy(out, text);
    return NVML_SUCCESS;
}

#define TEXT(function, name, fallback)                                              \
    nvmlReturn_t function(nvmlDevice_t device, char *out, unsigned room) {          \
        ENTER(name);                                                                \
        return give_text(gpu, "RAW_" name, setting(gpu, name, fallback), out, room); \
    }

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    misbehave(DRIVER, "INIT");
    nvmlReturn_t error = number_setting(DRIVER, "INIT_ERROR", NVML_SUCCESS);
    users += !error;
    return error;
}

nvmlReturn_t nvmlInit(void) { return nvmlInitWithFlags(0); }
nvmlReturn_t nvmlShutdown(void) { return users ? users--, NVML_SUCCESS : NVML_ERROR_UNINITIALIZED; }
const char *nvmlErrorString(nvmlReturn_t error) { return "an error of the stand-in"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned room) {
    const char *version = setting(DRIVER, "DRIVER_VERSION", "580.178.04");
    return give_text(DRIVER, "RAW_DRIVER_VERSION", version, out, room);
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char *out, unsigned room) {
    snprintf(out, room, "13.%s", setting(DRIVER, "DRIVER_VERSION", "580.178.04"));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
    *version = number_setting(DRIVER, "CUDA_VERSION", 13000);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version) {
    return nvmlSystemGetCudaDriverVersion(version);
}

nvmlReturn_t nvmlDeviceGetCount(unsigned *count) {
    *count = number_setting(DRIVER, "CARDS", 0);
    return users ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device) {
    *device = handle_of(index);
    return is_slice(index) ? NVML_ERROR_INVALID_ARGUMENT : enter(index, "HANDLE");
}

TEXT(nvmlDeviceGetName, "NAME", "")
TEXT(nvmlDeviceGetUUID, "UUID", "")
TEXT(nvmlDeviceGetSerial, "SERIAL", "1650000000001")
TEXT(nvmlDeviceGetVbiosVersion, "VBIOS", "96.00.A5.00.1A")
CARD_NUMBER(nvmlDeviceGetMinorNumber, unsigned, "MINOR", gpu)
CARD_NUMBER(nvmlDeviceGetMemoryBusWidth, unsigned, "GLOBAL_MEMORY_BUS_WIDTH", 6016)
CARD_NUMBER(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "PCIE_WIDTH", 16)
CARD_NUMBER(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "PCIE_GENERATION", 4)
CARD_NUMBER(nvmlDeviceGetFanSpeed, unsigned, "FAN_SPEED", 30)
CARD_NUMBER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "EVENT_REASONS", 1)
CARD_NUMBER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "THROTTLE_REASONS", 1)
CARD_NUMBER(nvmlDeviceGetMaxMigDeviceCount, unsigned, "MAX_SLICES", 7)

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index) {
    ENTER("INDEX");
    *index = is_slice(gpu) ? number_setting(gpu, "INDEX", 0) : gpu;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    ENTER("ADDRESS");
    pci->domain = number_setting(gpu, "PCI_DOMAIN_ID", 0);
    pci->bus = number_setting(gpu, "PCI_BUS_ID", 0);
    pci->device = number_setting(gpu, "PCI_DEVICE_ID", 0);
    pci->pciDeviceId = number_setting(gpu, "GPU_PCI_DEVICE_ID", 0);
    pci->pciSubSystemId = 0x18BF10DE;
    if (bytes_setting(gpu, "RAW_ADDRESS", pci->busId, sizeof pci->busId) < 0)
        snprintf(pci->busId, sizeof pci->busId, "%08X:%02X:%02X.%llX", pci->domain, pci->bus,
                 pci->device, number_setting(gpu, "PCI_FUNCTION", 0));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    ENTER("MEMORY");
    memory->total = number_setting(gpu, "MEMORY", 150754820096);
    memory->free = number_setting(gpu, "FREE_MEMORY", memory->total / 8 * 7);
    memory->used = memory->total - memory->free;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    ENTER("MEMORY_V2");
    nvmlMemory_t first;
    nvmlReturn_t error = nvmlDeviceGetMemoryInfo(device, &first);
    if (error) return error;
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    memory->total = first.total, memory->free = first.free;
    memory->reserved = number_setting(gpu, "RESERVED_MEMORY", 0);
    memory->used = first.used - memory->reserved;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz) {
    ENTER_CARD("CLOCK");
    *mhz = type == NVML_CLOCK_MEM ? number_setting(gpu, "MEMORY_CLOCK_RATE", 3201000) / 1000
                                  : number_setting(gpu, "CLOCK_RATE", 1980000) / 1000;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
    ENTER_CARD("CAPABILITY");
    *major = number_setting(gpu, "COMPUTE_CAPABILITY_MAJOR", 0);
    *minor = number_setting(gpu, "COMPUTE_CAPABILITY_MINOR", 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *now,
                                  nvmlEnableState_t *pending) {
    ENTER_CARD("ECC");
    *now = number_setting(gpu, "ECC_ENABLED", 1), *pending = !*now;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t device, unsigned *lowest,
                                                          unsigned *highest) {
    ENTER_CARD("POWER_LIMITS");
    *lowest = number_setting(gpu, "MIN_POWER_LIMIT", 200000);
    *highest = number_setting(gpu, "MAX_POWER_LIMIT", 700000);
    return NVML_SUCCESS;
}

static nvmlReturn_t give_set(int gpu, const char *name, unsigned words, unsigned long *set) {
    memset(set, 0, words * sizeof *set);
    int length = bytes_setting(gpu, name, set, words * sizeof *set);
    return length < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, unsigned words, unsigned long *set) {
    ENTER_CARD("CPUS");
    return give_set(gpu, "CPU_BITS", words, set);
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *set,
                                         nvmlAffinityScope_t scope) {
    ENTER_CARD("NODES");
    return give_set(gpu, "NODE_BITS", words, set);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *now, unsigned *pending) {
    ENTER_CARD("MIG_MODE");
    *now = *pending = number_setting(gpu, "MIG_MODE", NVML_DEVICE_MIG_DISABLE);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *slice) {
    ENTER_CARD("SLICES");
    for (int part = 0; part < number_setting(DRIVER, "COUNT", 0); part++)
        if (number_setting(part, "CARD", -1) == gpu && number_setting(part, "INDEX", -1) == index)
            return *slice = handle_of(part), enter(part, "HANDLE");
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceIsMigDeviceHandle(nvmlDevice_t device, unsigned *answer) {
    ENTER("IS_SLICE");
    return *answer = is_slice(gpu), NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    ENTER("INSTANCE");
    *id = number_setting(gpu, "GPU_INSTANCE", 7 + number_setting(gpu, "INDEX", 0));
    return is_slice(gpu) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *id) {
    ENTER("INSTANCE");
    *id = number_setting(gpu, "COMPUTE_INSTANCE", 0);
    return is_slice(gpu) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetAttributes(nvmlDevice_t device, nvmlDeviceAttributes_t *attributes) {
    ENTER("ATTRIBUTES");
    attributes->multiprocessorCount = number_setting(gpu, "MULTIPROCESSOR_COUNT", 0);
    return is_slice(gpu) ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

/* Starts each call about a link, and declares `far`: an address, "switch", "unknown" or "down". */
#define ENTER_LINK(call)                              \
    ENTER_CARD(call);                                 \
    char name[32];                                    \
    snprintf(name, sizeof name, "NVLINK_%u", link);   \
    const char *far = setting(gpu, name, NULL);       \
    if (!far) return link < NVML_NVLINK_MAX_LINKS ? NVML_ERROR_NOT_SUPPORTED : NVML_ERROR_INVALID_ARGUMENT

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *up) {
    ENTER_LINK("NVLINK_STATE");
    return *up = strcmp(far, "down") != 0, NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link,
                                                 nvmlIntNvLinkDeviceType_t *type) {
    ENTER_LINK("NVLINK_TYPE");
    *type = !strcmp(far, "switch")    ? NVML_NVLINK_DEVICE_TYPE_SWITCH
            : !strcmp(far, "unknown") ? NVML_NVLINK_DEVICE_TYPE_UNKNOWN
                                      : NVML_NVLINK_DEVICE_TYPE_GPU;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned link,
                                              nvmlPciInfo_t *pci) {
    ENTER_LINK("NVLINK_ADDRESS");
    snprintf(pci->busId, sizeof pci->busId, "%s", strchr(far, ':') ? far : "FFFFFFFF:FF:FF.0");
    return NVML_SUCCESS;
}

#include "nvml_counters.h"
#include "nvml_health.h"
#include "nvml_processes.h"
