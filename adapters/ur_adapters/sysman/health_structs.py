"""The structs and constants of zes_api.h that tell a card's health."""

from ctypes import c_int32, c_int64, c_uint8, c_uint32, c_uint64

from ur_adapters._intel.ze_types import struct, uint32s

ZES_FABRIC_PORT_FAILURE_FLAG_TRAINING_TIMEOUT = 2
ZES_FABRIC_PORT_STATUS_HEALTHY = 1
ZES_FABRIC_PORT_STATUS_DEGRADED = 2
ZES_FABRIC_PORT_STATUS_FAILED = 3
ZES_MEM_HEALTH_UNKNOWN = 0
ZES_MEM_HEALTH_CRITICAL = 3
ZES_MEM_HEALTH_REPLACE = 4
ZES_RAS_ERROR_CAT_COMPUTE_ERRORS = 3
ZES_RAS_ERROR_CAT_NON_COMPUTE_ERRORS = 4
ZES_RAS_ERROR_CAT_CACHE_ERRORS = 5
ZES_RAS_ERROR_TYPE_UNCORRECTABLE = 1
ZES_RESET_REASON_FLAG_WEDGED = 1
ZES_RESET_REASON_FLAG_REPAIR = 2

DeviceState = struct(
    "zes_device_state_t", ("ZES_STRUCTURE_TYPE_DEVICE_STATE", 0x15), **uint32s("reset repaired")
)
RasProperties = struct(
    "zes_ras_properties_t",
    ("ZES_STRUCTURE_TYPE_RAS_PROPERTIES", 0xF),
    type=c_uint32,
    onSubdevice=c_uint8,
    subdeviceId=c_uint32,
)
RasState = struct("zes_ras_state_t", ("ZES_STRUCTURE_TYPE_RAS_STATE", 0x22), category=c_uint64 * 7)
PortId = struct("zes_fabric_port_id_t", None, **uint32s("fabricId attachId"), portNumber=c_uint8)
PortSpeed = struct("zes_fabric_port_speed_t", None, bitRate=c_int64, width=c_int32)
PortState = struct(
    "zes_fabric_port_state_t",
    ("ZES_STRUCTURE_TYPE_FABRIC_PORT_STATE", 0x19),
    **uint32s("status qualityIssues failureReasons"),
    remotePortId=PortId,
    rxSpeed=PortSpeed,
    txSpeed=PortSpeed,
)
