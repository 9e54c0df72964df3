/* A stand-in AMD SMI. Like the real one, it hands most calls to the real ROCm SMI, so it needs the
 * rig. No registry has amdsmi.h: the ABI is tested against AMD's generated ctypes. */
#define STANDIN_API "AMD_SMI"
#include <rocm_smi/rocm_smi.h>

#include "standin.h"

enum { INVAL = 1, NOT_SUPPORTED = 2, INIT_ERROR = 18, NO_DATA = 40, UNEXPECTED_DATA = 43 };
typedef void *handle;
#define INDEX(gpu) ((uint32_t)(uintptr_t)(gpu) - 1)

static int translated(rsmi_status_t status) {
    switch (status) {
    case RSMI_STATUS_SUCCESS: return 0;
    case RSMI_STATUS_NOT_SUPPORTED: return NOT_SUPPORTED;
    case RSMI_STATUS_INIT_ERROR: return INIT_ERROR;
    case RSMI_STATUS_NO_DATA: return NO_DATA;
    default: return UNEXPECTED_DATA;
    }
}

int amdsmi_init(uint64_t flags) {
    misbehave(DRIVER, "INIT");
    return flags == 2 ? translated(rsmi_init(0)) : INVAL;
}

int amdsmi_get_lib_version(uint32_t *major) { return *major = 26, 0; }

/* Each GPU is a socket of its own. */
int amdsmi_get_socket_handles(uint32_t *count, handle *sockets) {
    if (!sockets) return translated(rsmi_num_monitor_devices(count));
    for (uintptr_t i = 0; i < *count; i++) sockets[i] = (handle)(i + 1);
    return 0;
}

int amdsmi_get_processor_handles(handle socket, uint32_t *count, handle *gpus) {
    *count = 1;
    if (gpus) *gpus = socket;
    return 0;
}

int amdsmi_get_gpu_bdf_id(handle gpu, uint64_t *id) {
    rsmi_status_t status = rsmi_dev_pci_id_get(INDEX(gpu), id);
    *id = number_setting(INDEX(gpu), "BDF_ID", *id);
    return translated(status);
}

/* The structs are filled to their size in ROCm 7.0, as a short buffer must not pass. */
int amdsmi_get_gpu_asic_info(handle gpu, char *info) {
    memset(info, 0, 896);
    return translated(rsmi_dev_name_get(INDEX(gpu), info, 256));
}

int amdsmi_get_power_cap_info(handle gpu, uint32_t sensor, uint64_t *info) {
    memset(info, 0, 64);
    rsmi_dev_power_cap_range_get(INDEX(gpu), sensor, &info[4], &info[3]);
    return translated(rsmi_dev_power_cap_get(INDEX(gpu), sensor, &info[0]));
}

int amdsmi_get_gpu_kfd_info(handle gpu, void *info) { return NOT_SUPPORTED; }

#define GET(name, real) \
    int name(handle gpu, void *out) { return translated(real(INDEX(gpu), out)); }
#define GET_WHICH(name, real) \
    int name(handle gpu, uint32_t which, void *out) { return translated(real(INDEX(gpu), which, out)); }
#define GET_TEXT(name, real) \
    int name(handle gpu, char *out, uint32_t room) { return translated(real(INDEX(gpu), out, room)); }

GET(amdsmi_get_gpu_id, rsmi_dev_id_get)
GET(amdsmi_get_gpu_metrics_info, rsmi_dev_gpu_metrics_info_get)
GET(amdsmi_get_gpu_topo_numa_affinity, rsmi_topo_numa_affinity_get)
GET_WHICH(amdsmi_get_gpu_memory_total, rsmi_dev_memory_total_get)
GET_WHICH(amdsmi_get_gpu_memory_usage, rsmi_dev_memory_usage_get)
GET_WHICH(amdsmi_get_clk_freq, rsmi_dev_gpu_clk_freq_get)
GET_WHICH(amdsmi_get_gpu_fan_speed, rsmi_dev_fan_speed_get)
GET_WHICH(amdsmi_get_gpu_fan_speed_max, rsmi_dev_fan_speed_max_get)
GET_TEXT(amdsmi_get_gpu_compute_partition, rsmi_dev_compute_partition_get)
GET_TEXT(amdsmi_get_gpu_memory_partition, rsmi_dev_memory_partition_get)

int amdsmi_get_gpu_activity(handle gpu, uint32_t *usage) {
    memset(usage, 0xFF, 64);
    rsmi_dev_memory_busy_percent_get(INDEX(gpu), &usage[1]);
    return translated(rsmi_dev_busy_percent_get(INDEX(gpu), &usage[0]));
}

/* In whole degrees, where ROCm SMI gives thousandths. */
int amdsmi_get_temp_metric(handle gpu, uint32_t sensor, uint32_t metric, int64_t *degrees) {
    rsmi_status_t status = rsmi_dev_temp_metric_get(INDEX(gpu), sensor, metric, degrees);
    *degrees /= 1000;
    return translated(status);
}

int amdsmi_get_gpu_pci_throughput(handle gpu, uint64_t *sent, uint64_t *received, uint64_t *size) {
    return translated(rsmi_dev_pci_throughput_get(INDEX(gpu), sent, received, size));
}
