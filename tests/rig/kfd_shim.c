/* The kernel's side of /dev/kfd and the render nodes, preloaded: enough for the real HSA and HIP
 * libraries to list and describe devices. It runs no GPU code. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define STANDIN_API "KFD"
#include "standin.h"

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum {
    MAX_FD = 4096, MAX_GPUS = 256,
    IOC_AVAILABLE_MEMORY = 0x23, /* newer than some distributions' kfd_ioctl.h */
    /* libdrm's amdgpu_gpu_info, in 32-bit words */
    GPU_INFO_WORDS = 104, EXTERNAL_REVISION_WORD = 2, FAMILY_ID_WORD = 3, IDS_FLAGS_WORD = 4,
    GPU_COUNTER_FREQ_WORD = 18,
    /* The image library of a GPU that has one crashes without a family and a memory layout. */
    AMDGPU_FAMILY_AI = 141, VEGA10_ADDR_CONFIG = 0x2a114042,
};
/* By descriptor. A render node's file may hold the last four fields: see tests/machines/amd.py. */
static struct device {
    int is_open;
    unsigned family, revision, is_apu;
    char name[64];
} devices[MAX_FD];

/* RIG_REFUSALS is "END=ERRNO;...": a path with that end is refused with that errno. */
static int refusal(const char *path) {
    size_t length = strlen(path);
    for (const char *entry = getenv("RIG_REFUSALS"); entry && *entry; entry = strchr(entry, ';') + 1) {
        size_t end = strcspn(entry, "=");
        if (end <= length && !memcmp(path + length - end, entry, end)) return atoi(entry + end + 1);
    }
    return 0;
}

static int open_path(const char *path, int flags, int mode) {
    int refused = refusal(path);
    if (refused) return errno = refused, -1;
    if (!strcmp(path, "/dev/kfd")) misbehave(DRIVER, "INIT"); /* inside the runtime's start */
    int fd = REAL(open)(path, flags, mode);
    if (fd < 0 || (strcmp(path, "/dev/kfd") && strncmp(path, "/dev/dri/renderD", 16))) return fd;
    struct device device = {1, AMDGPU_FAMILY_AI, 0, 0, "Simulated gfx942"};
    char line[128] = "";
    if (read(fd, line, sizeof line - 1) > 0)
        sscanf(line, "%u %u %u %63[^\n]", &device.family, &device.revision, &device.is_apu, device.name);
    close(fd);
    fd = memfd_create("kfd", MFD_CLOEXEC); /* the runtime maps "device memory" from it */
    if (fd < 0 || fd >= MAX_FD || ftruncate(fd, 1ul << 46)) return -1;
    devices[fd] = device;
    return fd;
}

static ssize_t refuse_read(void *code, char *buffer, size_t size) { return errno = (long)code, -1; }

/* KFD lets a hidden node's files be opened. It is the read that fails, and ROCm relies on that. */
static FILE *open_stream(const char *path, const char *mode) {
    long refused = refusal(path);
    if (!refused) return REAL(fopen)(path, mode);
    if (!strncmp(path, "/dev/", 5)) return errno = refused, NULL;
    return fopencookie((void *)refused, mode, (cookie_io_functions_t){.read = refuse_read});
}

#define OPENERS(suffix)                                                                 \
    int open##suffix(const char *path, int flags, ...) {                                \
        va_list rest;                                                                   \
        va_start(rest, flags);                                                          \
        int mode = va_arg(rest, int);                                                   \
        va_end(rest);                                                                   \
        return open_path(path, flags, mode);                                            \
    }                                                                                   \
    int __open##suffix##_2(const char *path, int flags) { return open_path(path, flags, 0); } \
    FILE *fopen##suffix(const char *path, const char *mode) { return open_stream(path, mode); }
OPENERS()
OPENERS(64)

int access(const char *path, int mode) {
    int refused = mode == F_OK ? 0 : refusal(path);
    return refused ? (errno = refused, -1) : REAL(access)(path, mode);
}

int close(int fd) {
    if (fd >= 0 && fd < MAX_FD) devices[fd].is_open = 0;
    return REAL(close)(fd);
}

static void list_apertures(struct kfd_ioctl_get_process_apertures_new_args *args) {
    struct kfd_process_device_apertures *out = (void *)args->kfd_process_device_apertures_ptr;
    unsigned found = 0;
    for (int node = 0;; node++) {
        char path[96];
        unsigned gpu_id = 0;
        snprintf(path, sizeof path, "/sys/class/kfd/kfd/topology/nodes/%d/gpu_id", node);
        FILE *file = fopen(path, "r");
        if (!file) break;
        int is_gpu = fscanf(file, "%u", &gpu_id) == 1 && gpu_id;
        fclose(file);
        if (is_gpu && out && found < args->num_of_nodes)
            out[found] = (struct kfd_process_device_apertures){
                .lds_base = 1ul << 48,     .lds_limit = (1ul << 48) + 0xffffffff,
                .scratch_base = 2ul << 48, .scratch_limit = (2ul << 48) + 0xffffffff,
                .gpuvm_base = 0x1000000,   .gpuvm_limit = 0x7fffffffffff,
                .gpu_id = gpu_id};
        found += is_gpu;
    }
    args->num_of_nodes = found;
}

/* KFD ties a process to the first render file that it names for a GPU, and refuses any other. So a
 * second copy of the runtime in one process finds no GPU. Each open file here is its own memfd. */
static int acquire_vm(const struct kfd_ioctl_acquire_vm_args *args) {
    static struct { uint32_t gpu_id; ino_t file; } held[MAX_GPUS];
    static pid_t owner;
    struct stat file;
    if (fstat(args->drm_fd, &file)) return errno = EINVAL, -1;
    if (owner != getpid()) owner = getpid(), memset(held, 0, sizeof held);
    for (int i = 0; i < MAX_GPUS; i++) {
        if (!held[i].gpu_id) held[i].gpu_id = args->gpu_id, held[i].file = file.st_ino;
        if (held[i].gpu_id != args->gpu_id) continue;
        return held[i].file == file.st_ino ? 0 : (errno = EBUSY, -1);
    }
    return errno = ENOMEM, -1;
}

int ioctl(int fd, unsigned long request, ...) {
    static uint64_t next_offset = 1 << 20, next_handle = 1, next_event = 1;
    va_list rest;
    va_start(rest, request);
    void *arg = va_arg(rest, void *);
    va_end(rest);
    if (fd < 0 || fd >= MAX_FD || !devices[fd].is_open) return REAL(ioctl)(fd, request, arg);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) return errno = EINVAL, -1;

    switch (_IOC_NR(request)) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
        *(struct kfd_ioctl_get_version_args *)arg = (struct kfd_ioctl_get_version_args){1, 14};
        break;
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
        list_apertures(arg);
        break;
    case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
        return acquire_vm(arg);
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU): {
        struct kfd_ioctl_alloc_memory_of_gpu_args *alloc = arg;
        alloc->handle = next_handle++;
        alloc->mmap_offset = next_offset;
        next_offset += (alloc->size + 4095) & ~4095ul;
        break;
    }
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU): {
        struct kfd_ioctl_map_memory_to_gpu_args *map = arg;
        map->n_success = map->n_devices;
        break;
    }
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT): {
        struct kfd_ioctl_create_event_args *event = arg;
        event->event_id = event->event_slot_index = next_event++;
        event->event_page_offset = 4096;
        break;
    }
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
        usleep(1000);
        ((struct kfd_ioctl_wait_events_args *)arg)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
        break;
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS):
        ((struct kfd_ioctl_get_clock_counters_args *)arg)->system_clock_freq = 1000000000;
        break;
    case _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG): {
        struct kfd_ioctl_get_tile_config_args *tiles = arg;
        tiles->gb_addr_config = VEGA10_ADDR_CONFIG;
        tiles->num_tile_configs = tiles->num_macro_tile_configs = 0;
        break;
    }
    case IOC_AVAILABLE_MEMORY:
        *(uint64_t *)arg = 127ul << 30;
        break;
    }
    return 0;
}

/* The five libdrm_amdgpu calls that listing makes. */
int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, void **handle) {
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0); /* as libdrm does: ROCm 6.4 and later close theirs */
    if (own < 0 || own >= MAX_FD) return -1;
    devices[own] = devices[fd];
    *major = 3, *minor = 57, *handle = (void *)(long)own;
    return 0;
}
int amdgpu_device_deinitialize(void *handle) { return 0; }
int amdgpu_device_get_fd(void *handle) { return (long)handle; }
const char *amdgpu_get_marketing_name(void *handle) { return devices[(long)handle].name; }
int amdgpu_query_gpu_info(void *handle, uint32_t *info) {
    memset(info, 0, GPU_INFO_WORDS * sizeof *info);
    const struct device *device = &devices[(long)handle];
    info[FAMILY_ID_WORD] = device->family;
    info[EXTERNAL_REVISION_WORD] = device->revision;
    info[IDS_FLAGS_WORD] = device->is_apu; /* AMDGPU_IDS_FLAGS_FUSION is bit 0 */
    info[GPU_COUNTER_FREQ_WORD] = 100000;
    return 0;
}
