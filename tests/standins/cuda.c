/* A stand-in for libcuda.so.1. cuda.py lists its settings and defines ATTRIBUTES. */
#define STANDIN_API "CUDA"
#include "standin.h"

#include <ctype.h>
#include <cuda.h>
#include <dlfcn.h>

#undef cuDeviceGetUuid /* the real library exports both versions */

enum { MAX_GPUS = 256 };
static int visible[MAX_GPUS], visible_count, contexts[MAX_GPUS];
static pid_t started_in;
static CUresult init_result;
static __thread CUcontext current;

static int has_prefix(int gpu, const char *name, const char *digits) {
    return !strncmp(setting(gpu, name, ""), digits, strlen(digits));
}

/* The one GPU that a token such as GPU-7746e7d0 names, or -1. A card's UUID means its first slice. */
static int find_uuid(const char *token, const int *gpus, int count) {
    char digits[33] = {0};
    int length = 0, found = -1;
    for (token += 4; *token && *token != ',' && length < 32; token++) {
        if (isxdigit((unsigned char)*token)) digits[length++] = tolower(*token);
        else if (*token != '-') return -1;
    }
    for (int i = 0; length && i < count; i++) {
        if (!has_prefix(gpus[i], "UUID", digits) && !has_prefix(gpus[i], "FIRST_SLICE_OF", digits))
            continue;
        if (found >= 0) return -1;
        found = gpus[i];
    }
    return found;
}

static int is_uuid(const char *token) {
    return !strncmp(token, "GPU-", 4) || !strncmp(token, "MIG-", 4);
}

static CUresult apply_mask(const char *mask, const int *gpus, int count) {
    int by_uuid = is_uuid(mask);
    for (const char *token = mask; token; token = strchr(token, ','), token += token != NULL) {
        char *end;
        unsigned number = strtoul(token, &end, 10);
        int gpu = -1;
        if (by_uuid && is_uuid(token)) gpu = find_uuid(token, gpus, count);
        if (!by_uuid && end != token && number < (unsigned)count) gpu = gpus[number];
        if (gpu < 0) break;
        for (int i = 0; i < visible_count; i++)
            if (visible[i] == gpu) return CUDA_ERROR_INVALID_DEVICE;
        visible[visible_count++] = gpu;
    }
    return CUDA_SUCCESS;
}

static CUresult enumerate(void) {
    const char *order = getenv("CUDA_DEVICE_ORDER"), *mask = getenv("CUDA_VISIBLE_DEVICES");
    int by_speed = !order || !strcmp(order, "FASTEST_FIRST"), gpus[MAX_GPUS], count = 0;
    if (!by_speed && strcmp(order, "PCI_BUS_ID")) return CUDA_ERROR_INVALID_DEVICE;
    for (int gpu = 0; gpu < number_setting(DRIVER, "COUNT", 0) && gpu < MAX_GPUS; gpu++) {
        if (number_setting(gpu, "DENIED", 0) || number_setting(gpu, "MIG_MODE", 0)) continue;
        int place = count++;
        long long speed = number_setting(gpu, "SPEED", 1);
        for (; by_speed && place && number_setting(gpus[place - 1], "SPEED", 1) < speed; place--)
            gpus[place] = gpus[place - 1];
        gpus[place] = gpu;
    }
    if (!mask) memcpy(visible, gpus, sizeof(int) * (visible_count = count));
    else if (apply_mask(mask, gpus, count)) return CUDA_ERROR_INVALID_DEVICE;
    if (visible_count && number_setting(DRIVER, "ONE_SLICE", 0)) visible_count = 1;
    return visible_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUresult ready(void) {
    return started_in == getpid() && !init_result ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuInit(unsigned flags) {
    if (started_in) return init_result ? init_result : ready();
    misbehave(DRIVER, "INIT");
    usleep(number_setting(DRIVER, "INIT_MICROSECONDS", 0));
    init_result = number_setting(DRIVER, "INIT_ERROR", 0);
    if (!init_result) init_result = enumerate();
    started_in = getpid();
    return init_result;
}

/* Starts each call about a device, and declares `gpu`. */
#define ENTER(device, call)                                                    \
    if (ready()) return ready();                                               \
    if (device < 0 || device >= visible_count) return CUDA_ERROR_INVALID_DEVICE; \
    int gpu = visible[device];                                                 \
    misbehave(gpu, call);                                                      \
    if (number_setting(gpu, "LOST", 0)) return CUDA_ERROR_UNKNOWN;             \
    if (number_setting(gpu, "ERROR_" call, 0)) return number_setting(gpu, "ERROR_" call, 0)

CUresult cuDriverGetVersion(int *version) {
    *version = number_setting(DRIVER, "CUDA_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = visible_count;
    return ready();
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    if (ready()) return ready();
    *device = ordinal;
    return ordinal >= 0 && ordinal < visible_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    ENTER(device, "NAME");
    if (bytes_setting(gpu, "RAW_NAME", name, room) < 0)
        snprintf(name, room, "%s", setting(gpu, "NAME", ""));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int room, CUdevice device) {
    ENTER(device, "ADDRESS");
    if (bytes_setting(gpu, "RAW_ADDRESS", text, room) < 0)
        snprintf(text, room, "%04llX:%02llX:%02llX.%llX", number_setting(gpu, "PCI_DOMAIN_ID", 0),
                 number_setting(gpu, "PCI_BUS_ID", 0), number_setting(gpu, "PCI_DEVICE_ID", 0),
                 number_setting(gpu, "PCI_FUNCTION", 0));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER(device, "UUID");
    bytes_setting(gpu, "UUID", uuid, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    ENTER(device, "UUID");
    bytes_setting(gpu, "CARD_UUID", uuid, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetLuid(char *luid, unsigned *node_mask, CUdevice device) {
    ENTER(device, "LUID");
    *node_mask = number_setting(gpu, "NODE_MASK", 1);
    return bytes_setting(gpu, "LUID", luid, 8) < 0 ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER(device, "MEMORY");
    *bytes = number_setting(gpu, "MEMORY", 150109880320);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(device, "ATTRIBUTE");
#define ATTRIBUTE(name, measured)                                              \
    if (attribute == CU_DEVICE_ATTRIBUTE_##name && strcmp(setting(gpu, #name, ""), "unknown")) \
        return *value = number_setting(gpu, #name, measured), CUDA_SUCCESS;
    ATTRIBUTES
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(device, "CONTEXT");
    contexts[device] = 1;
    *context = (CUcontext)&contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return ready(); }

/* Active for good once retained, so that a test sees even a context that was released. */
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER(device, "CONTEXT");
    *flags = 0, *active = contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return current = context, ready(); }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = current, ready(); }

/* A test changes CONTEXT_ID where a program would reset the device. */
CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    return *id = number_setting(DRIVER, "CONTEXT_ID", (int *)context - contexts), ready();
}

CUresult cuCtxSynchronize(void) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    CUdevice device = (int *)current - contexts;
    ENTER(device, "SYNCHRONIZE");
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (!current) return CUDA_ERROR_INVALID_CONTEXT;
    return *device = (int *)current - contexts, ready();
}

/* An address is its memory type, then a byte for the ordinal, then 32 bits. */
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    if (ready()) return ready();
    int type = address >> 40, ordinal = address >> 32 & 0xff;
    if (type != CU_MEMORYTYPE_HOST && type != CU_MEMORYTYPE_DEVICE) return CUDA_ERROR_INVALID_VALUE;
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return *(int *)value = type, CUDA_SUCCESS;
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) return CUDA_ERROR_INVALID_VALUE;
    return *(int *)value = ordinal, CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **text) {
    return *text = "CUDA_ERROR_OF_THE_STAND_IN", CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    char newer[160];
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    *function = NULL;
    /* The toolkit's stub fails this call too, which leaves a binding without any function. */
    if (number_setting(DRIVER, "INIT_ERROR", 0) == CUDA_ERROR_STUB_LIBRARY)
        return CUDA_ERROR_STUB_LIBRARY;
    snprintf(newer, sizeof newer, "%s_v2", name);
    if (strcmp(name, "cuDeviceGetUuid") || version >= 11040) *function = dlsym(self, newer);
    if (!*function) *function = dlsym(self, name);
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
