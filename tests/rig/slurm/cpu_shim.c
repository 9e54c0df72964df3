/* Plays the kernel's side of CPU affinity, for a node with CPUS processors.
 *
 * A process's affinity is the file FOLDER/PID, with a byte for each CPU. A process without one has
 * its parent's, and the first process has every CPU. /proc and the pthread calls show the host's. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static FILE *open_for(const char *pattern, pid_t pid, const char *mode) {
    char path[256];
    snprintf(path, sizeof path, pattern, pid);
    return fopen(path, mode);
}

static pid_t parent_of(pid_t pid) {
    char line[256];
    pid_t parent = 0;
    FILE *status = open_for("/proc/%d/status", pid, "r");
    if (!status) return 0;
    while (fgets(line, sizeof line, status) && sscanf(line, "PPid: %d", &parent) != 1) {}
    fclose(status);
    return parent;
}

int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *wanted) {
    char allowed[CPUS];
    for (int cpu = 0; cpu < CPUS; cpu++) allowed[cpu] = CPU_ISSET_S(cpu, size, wanted);
    if (!memchr(allowed, 1, CPUS)) return errno = EINVAL, -1;
    FILE *file = open_for(FOLDER "/%d", pid ? pid : getpid(), "w");
    if (!file) return -1;
    fwrite(allowed, 1, CPUS, file);
    return fclose(file);
}

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *result) {
    char allowed[CPUS];
    FILE *file = NULL;
    if (size * 8 < CPUS) return errno = EINVAL, -1;
    for (pid = pid ? pid : getpid(); pid && !file; pid = parent_of(pid))
        file = open_for(FOLDER "/%d", pid, "r");
    if (!file || fread(allowed, 1, CPUS, file) != CPUS) memset(allowed, 1, CPUS);
    if (file) fclose(file);
    CPU_ZERO_S(size, result);
    for (int cpu = 0; cpu < CPUS; cpu++)
        if (allowed[cpu]) CPU_SET_S(cpu, size, result);
    return 0;
}
