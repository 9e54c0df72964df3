/* The kernel's side of Intel's render nodes, preloaded: enough of i915 and xe for the real driver
 * to list and describe devices. It runs no GPU code: buffers are anonymous memory, and every fence
 * is signalled at once. A render node is a plain file that tests/machines/intel.py writes. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define __user
#include <libdrm/i915_drm.h>

#define AT(address) ((void *)(uintptr_t)(address))
#define GIB (1ull << 30)

enum { DRM_MAJOR_NUMBER = 226, MAX_LINE = 128, TIMESTAMP_HZ = 19200000, HOST_GIB = 16 };

struct card {
    char driver[8];
    unsigned minor, id, revision, tiles, tile_mib, cores, core_places, eus_per_core, ip[3];
};
static _Atomic unsigned handles;

static int read_card(int fd, struct card *card) {
    char line[MAX_LINE] = {0};
    struct stat file;
    int saved = errno;
    /* Files of procfs and sysfs have no blocks, and reading one may change it. */
    int found = !syscall(SYS_fstat, fd, &file) && S_ISREG(file.st_mode) && file.st_blocks &&
                file.st_size < MAX_LINE && pread(fd, line, MAX_LINE - 1, 0) > 0 &&
                sscanf(line, "intel-rig %u %7s %u %u %u %u %u %u %u %u.%u.%u", &card->minor,
                       card->driver, &card->id, &card->revision, &card->tiles, &card->tile_mib,
                       &card->cores, &card->core_places, &card->eus_per_core, card->ip,
                       card->ip + 1, card->ip + 2) == 12;
    errno = saved;
    return found;
}

static void set_bits(uint8_t *mask, unsigned count) {
    while (count--) mask[count / 8] |= 1 << count % 8;
}

/* The cores that are fused off are the second of each of the first slices of four. */
static int has_core(const struct card *card, unsigned place) {
    return place % 4 != 1 || place / 4 >= card->core_places - card->cores;
}

static void set_cores(uint8_t *mask, const struct card *card) {
    for (unsigned place = 0; place < card->core_places; place++)
        mask[place / 8] |= has_core(card, place) << place % 8;
}

/* Region 0 is the host's memory, and region N that of tile N - 1, of which N GiB are in use. */
static unsigned regions(const struct card *card) { return 1 + (card->tile_mib ? card->tiles : 0); }
static uint64_t region_size(const struct card *card, unsigned region) {
    return region ? (uint64_t)card->tile_mib << 20 : HOST_GIB * GIB;
}

static int is_max(const struct card *card) { return card->id >> 8 == 0x0b; }

/* A part of the firmware's table: key, length, value. */
static int firmware_table(const struct card *card, void *out) {
    uint32_t table[][3] = {
        {1, 1, is_max(card) ? 8 : (card->core_places + 3) / 4}, /* slices */
        {2, 1, card->core_places},
        {3, 1, card->eus_per_core},
        {15, 1, 8},   /* threads of an EU */
        {62, 1, 64},  /* MiB for saving a context */
        {64, 1, 512}, /* KiB in a bank of the L3 */
        {65, 1, 128}, /* KiB of local memory in a core */
    };
    memcpy(out, table, sizeof table);
    return sizeof table;
}

#include "drm_shim_i915.h"
#if __has_include(<libdrm/xe_drm.h>) /* Debian 12 lacks it, and its driver knows no xe */
#include "drm_shim_xe.h"
#else
static int xe_ioctl(const struct card *card, unsigned number, void *argument) { return -EINVAL; }
#endif

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct card card;
    if (_IOC_TYPE(request) != DRM_IOCTL_BASE || !read_card(fd, &card))
        return syscall(SYS_ioctl, fd, request, argument);
    unsigned number = _IOC_NR(request);
    int result = 0;
    if (number == _IOC_NR(DRM_IOCTL_VERSION)) {
        struct drm_version *version = argument;
        if (version->name) strncpy(version->name, card.driver, version->name_len);
        version->name_len = strlen(card.driver);
    } else if (number >= DRM_COMMAND_BASE && number < DRM_COMMAND_END) {
        int is_xe = !strcmp(card.driver, "xe");
        result = (is_xe ? xe_ioctl : i915_ioctl)(&card, number - DRM_COMMAND_BASE, argument);
    }
    return result ? (errno = -result, -1) : 0;
}

void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset) {
    struct card card;
    if (fd >= 0 && read_card(fd, &card)) flags |= MAP_ANONYMOUS | MAP_NORESERVE, fd = -1, offset = 0;
    return (void *)syscall(SYS_mmap, at, size, protection, flags, fd, offset);
}
void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

/* The driver finds a node's folder through /sys/dev/char/MAJOR:MINOR. */
int fstat(int fd, struct stat *file) {
    struct card card;
    int result = syscall(SYS_fstat, fd, file);
    if (!result && read_card(fd, &card)) file->st_rdev = makedev(DRM_MAJOR_NUMBER, card.minor);
    return result;
}
int fstat64(int fd, struct stat64 *file) { return fstat(fd, (struct stat *)file); }
