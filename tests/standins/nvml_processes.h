/* The stand-in's processes. PROCESS_<n> holds: its lists, pid, memory, load and GPU instance. */
#pragma once

struct process { char lists[4]; nvmlProcessInfo_t info; unsigned busy; };

static int read_process(int gpu, unsigned place, struct process *out) {
    char name[32];
    snprintf(name, sizeof name, "PROCESS_%u", place);
    *out = (struct process){0};
    int fields = sscanf(setting(gpu, name, ""), "%3s %u %llu %u %u", out->lists, &out->info.pid,
                        &out->info.usedGpuMemory, &out->busy, &out->info.gpuInstanceId);
    return fields == 5;
}

static nvmlReturn_t list_processes(nvmlDevice_t device, char list, unsigned *count, void *out) {
    ENTER("PROCESSES");
    size_t size = number_setting(DRIVER, "PROCESS_SIZE", sizeof(nvmlProcessInfo_t));
    unsigned room = *count;
    struct process process;
    *count = 0;
    for (unsigned place = 0; read_process(gpu, place, &process); place++) {
        if (!strchr(process.lists, list) || (*count)++ >= room) continue;
        char *record = memset((char *)out + (*count - 1) * size, 0, size);
        memcpy(record, &process.info, sizeof process.info);
    }
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define PROCESS_LIST(function, list)                                                     \
    nvmlReturn_t function(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *out) { \
        return list_processes(device, list, count, out);                                 \
    }

PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v3, 'C')
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, 'G')
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v3, 'M')

/* As nvml.h says, it leaves out idle processes, and does not work under MIG. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *out,
                                             unsigned *count, unsigned long long since) {
    ENTER_CARD("PROCESS_LOAD");
    if (number_setting(gpu, "MIG_MODE", 0)) return NVML_ERROR_NOT_SUPPORTED;
    unsigned room = *count;
    struct process process;
    *count = 0;
    for (unsigned place = 0; read_process(gpu, place, &process); place++)
        if (process.busy && (*count)++ < room)
            out[*count - 1] = (nvmlProcessUtilizationSample_t){process.info.pid, since + 1, process.busy};
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : *count ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}
