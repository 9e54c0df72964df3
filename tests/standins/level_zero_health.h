/* The stand-in Sysman's health. A card is healthy without these settings:
 * RESET (its flags), UNCORRECTED, CORRECTED, PROGRAM_FAULTS, NO_RAS, and PORTS, which has a letter
 * for each fabric port: healthy, degraded, failed, training timed out, or off.
 * PEERS has a digit for each port: the card whose port of the same number is at its far end. */
#pragma once

enum { MAX_HEALTH_PARTS = 16 };
typedef struct { node *card; int number; } health_part;

/* Handles for the error sets or the ports of a card. */
static ze_result_t health_parts(node *at, int total, uint32_t *count, void **out) {
    static health_part parts[MAX_CARDS][MAX_HEALTH_PARTS];
    for (uint32_t i = 0, n = to_fill(count, out, total); i < n; i++) {
        parts[at->card][i] = (health_part){at, i};
        out[i] = &parts[at->card][i];
    }
    return OK;
}

#define ENTER_PART(handle, call)                \
    health_part *part = (health_part *)(handle); \
    ENTER_SYSMAN(part->card, call)

static ze_result_t device_state(zes_device_handle_t device, zes_device_state_t *p) {
    ENTER_SYSMAN(device, "DEVICE_STATE");
    p->reset = number_setting(at->card, "RESET", 0);
    return OK;
}

/* A set's number is its zes_ras_error_type_t. */
static ze_result_t error_sets(zes_device_handle_t device, uint32_t *count, zes_ras_handle_t *out) {
    ENTER_SYSMAN(device, "ERROR_SETS");
    return health_parts(at, number_setting(at->card, "NO_RAS", 0) ? 0 : 2, count, (void **)out);
}

static ze_result_t error_set_properties(zes_ras_handle_t set, zes_ras_properties_t *p) {
    ENTER_PART(set, "ERROR_SET");
    p->type = part->number;
    return OK;
}

static ze_result_t error_set_state(zes_ras_handle_t set, ze_bool_t clear, zes_ras_state_t *p) {
    ENTER_PART(set, "ERROR_STATE");
    if (clear) abort();
    int is_uncorrected = part->number == ZES_RAS_ERROR_TYPE_UNCORRECTABLE;
    p->category[ZES_RAS_ERROR_CAT_CACHE_ERRORS] = number_setting(at->card, is_uncorrected ? "UNCORRECTED" : "CORRECTED", 0);
    p->category[ZES_RAS_ERROR_CAT_RESET] = p->category[ZES_RAS_ERROR_CAT_PROGRAMMING_ERRORS] =
        is_uncorrected ? number_setting(at->card, "PROGRAM_FAULTS", 0) : 0;
    return OK;
}

static ze_result_t fabric_ports(zes_device_handle_t device, uint32_t *count, zes_fabric_port_handle_t *out) {
    ENTER_SYSMAN(device, "FABRIC_PORTS");
    return health_parts(at, strlen(setting(at->card, "PORTS", "")), count, (void **)out);
}

static ze_result_t fabric_port_properties(zes_fabric_port_handle_t port, zes_fabric_port_properties_t *p) {
    ENTER_PART(port, "FABRIC_PORT_PROPERTIES");
    p->portId = (zes_fabric_port_id_t){0x10000 + at->card, part->number % 2, 1 + part->number / 2};
    return OK;
}

static ze_result_t fabric_port_state(zes_fabric_port_handle_t port, zes_fabric_port_state_t *p) {
    ENTER_PART(port, "FABRIC_PORT");
    char state = setting(at->card, "PORTS", "")[part->number];
    p->status = state == 'h'   ? ZES_FABRIC_PORT_STATUS_HEALTHY
                : state == 'd' ? ZES_FABRIC_PORT_STATUS_DEGRADED
                : state == 'o' ? ZES_FABRIC_PORT_STATUS_DISABLED
                               : ZES_FABRIC_PORT_STATUS_FAILED;
    p->failureReasons = state == 'f'   ? ZES_FABRIC_PORT_FAILURE_FLAG_FAILED
                        : state == 't' ? ZES_FABRIC_PORT_FAILURE_FLAG_TRAINING_TIMEOUT
                                       : 0;
    const char *peers = setting(at->card, "PEERS", "");
    if (part->number < strlen(peers))
        p->remotePortId = (zes_fabric_port_id_t){0x10000 + peers[part->number] - '0', part->number % 2, 1 + part->number / 2};
    p->txSpeed = (zes_fabric_port_speed_t){number_setting(at->card, "PORT_BITS", 212500000000), 4};
    return OK;
}

static void offer_health(zes_device_dditable_t *table) {
    table->pfnGetState = device_state;
    table->pfnEnumRasErrorSets = error_sets;
    table->pfnEnumFabricPorts = fabric_ports;
}

ze_result_t zesGetRasProcAddrTable(ze_api_version_t version, zes_ras_dditable_t *table) {
    table->pfnGetProperties = error_set_properties;
    table->pfnGetState = error_set_state;
    return OK;
}

ze_result_t zesGetFabricPortProcAddrTable(ze_api_version_t version, zes_fabric_port_dditable_t *table) {
    table->pfnGetProperties = fabric_port_properties;
    table->pfnGetState = fabric_port_state;
    return OK;
}
