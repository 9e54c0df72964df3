/* The ioctls of xe, for drm_shim.c. Each query fills `out` and returns its size. */
#include <libdrm/xe_drm.h>

static int xe_config(const struct card *card, struct drm_xe_query_config *out) {
    uint64_t info[] = {
        [DRM_XE_QUERY_CONFIG_REV_AND_DEVICE_ID] = card->id | card->revision << 16,
        [DRM_XE_QUERY_CONFIG_FLAGS] = card->tile_mib ? DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM : 0,
        [DRM_XE_QUERY_CONFIG_MIN_ALIGNMENT] = 4096,
        [DRM_XE_QUERY_CONFIG_VA_BITS] = is_max(card) ? 57 : 48,
        [DRM_XE_QUERY_CONFIG_MAX_EXEC_QUEUE_PRIORITY] = 1};
    out->num_params = sizeof info / sizeof *info;
    memcpy(out->info, info, sizeof info);
    return sizeof *out + sizeof info;
}

static int xe_gts(const struct card *card, struct drm_xe_query_gt_list *out) {
    for (unsigned tile = 0; tile < card->tiles; tile++)
        out->gt_list[out->num_gt++] = (struct drm_xe_gt){
            .tile_id = tile, .gt_id = tile, .reference_clock = TIMESTAMP_HZ,
            .near_mem_regions = card->tile_mib ? 2 << tile : 1,
            .ip_ver_major = card->ip[0], .ip_ver_minor = card->ip[1], .ip_ver_rev = card->ip[2]};
    return sizeof *out + out->num_gt * sizeof *out->gt_list;
}

static int xe_engines(const struct card *card, struct drm_xe_query_engines *out) {
    int classes[] = {DRM_XE_ENGINE_CLASS_COMPUTE, DRM_XE_ENGINE_CLASS_COPY, DRM_XE_ENGINE_CLASS_RENDER};
    for (unsigned tile = 0; tile < card->tiles; tile++)
        for (int kind = 0; kind < (is_max(card) ? 2 : 3); kind++)
            out->engines[out->num_engines++].instance =
                (struct drm_xe_engine_class_instance){.engine_class = classes[kind], .gt_id = tile};
    return sizeof *out + out->num_engines * sizeof *out->engines;
}

static int xe_regions(const struct card *card, struct drm_xe_query_mem_regions *out) {
    for (unsigned region = 0; region < regions(card); region++) {
        uint64_t size = region_size(card, region);
        out->mem_regions[out->num_mem_regions++] = (struct drm_xe_mem_region){
            .mem_class = region ? DRM_XE_MEM_REGION_CLASS_VRAM : DRM_XE_MEM_REGION_CLASS_SYSMEM,
            .instance = region, .min_page_size = 4096, .total_size = size, .used = region * GIB,
            .cpu_visible_size = region ? size : 0};
    }
    return sizeof *out + out->num_mem_regions * sizeof *out->mem_regions;
}

static int xe_topology(const struct card *card, char *out) {
    enum { MASK_BYTES = 16 };
    int size = 0;
    for (unsigned tile = 0; tile < card->tiles; tile++)
        for (int is_eus = 0; is_eus < 2; is_eus++) {
            struct drm_xe_query_topology_mask *mask = (void *)(out + size);
            mask->gt_id = tile;
            mask->type = is_eus ? DRM_XE_TOPO_EU_PER_DSS : DRM_XE_TOPO_DSS_COMPUTE;
            mask->num_bytes = MASK_BYTES;
            if (is_eus) set_bits(mask->mask, card->eus_per_core);
            else set_cores(mask->mask, card);
            size += sizeof *mask + MASK_BYTES;
        }
    return size;
}

static int xe_cycles(struct drm_xe_query_engine_cycles *out) {
    out->width = 36;
    out->engine_cycles = ++handles;
    return sizeof *out;
}

static int xe_query(const struct card *card, struct drm_xe_device_query *query) {
    uint64_t buffer[512] = {0};
    void *out = buffer;
    int size;
    switch (query->query) {
    case DRM_XE_DEVICE_QUERY_CONFIG: size = xe_config(card, out); break;
    case DRM_XE_DEVICE_QUERY_GT_LIST: size = xe_gts(card, out); break;
    case DRM_XE_DEVICE_QUERY_ENGINES: size = xe_engines(card, out); break;
    case DRM_XE_DEVICE_QUERY_MEM_REGIONS: size = xe_regions(card, out); break;
    case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY: size = xe_topology(card, out); break;
    case DRM_XE_DEVICE_QUERY_HWCONFIG: size = firmware_table(card, out); break;
    case DRM_XE_DEVICE_QUERY_ENGINE_CYCLES: size = xe_cycles(out); break;
    default: return -EINVAL;
    }
    if (query->size && query->data) memcpy(AT(query->data), buffer, size);
    query->size = size;
    return 0;
}

static void xe_signal_fences(const struct drm_xe_vm_bind *bind) {
    const struct drm_xe_sync *syncs = AT(bind->syncs);
    for (unsigned place = 0; place < bind->num_syncs; place++)
        if (syncs[place].type == DRM_XE_SYNC_TYPE_USER_FENCE)
            *(uint64_t *)AT(syncs[place].addr) = syncs[place].timeline_value;
}

static int xe_ioctl(const struct card *card, unsigned number, void *argument) {
    switch (number) {
    case DRM_XE_DEVICE_QUERY: return xe_query(card, argument);
    case DRM_XE_GEM_CREATE: ((struct drm_xe_gem_create *)argument)->handle = ++handles; return 0;
    case DRM_XE_VM_CREATE: ((struct drm_xe_vm_create *)argument)->vm_id = ++handles; return 0;
    case DRM_XE_EXEC_QUEUE_CREATE:
        ((struct drm_xe_exec_queue_create *)argument)->exec_queue_id = ++handles;
        return 0;
    case DRM_XE_VM_BIND: xe_signal_fences(argument); return 0;
    case DRM_XE_EXEC_QUEUE_GET_PROPERTY: /* a ban ends the wait for work that never ran */
        ((struct drm_xe_exec_queue_get_property *)argument)->value = 1;
        return 0;
    case DRM_XE_GEM_MMAP_OFFSET:
    case DRM_XE_VM_DESTROY:
    case DRM_XE_EXEC_QUEUE_DESTROY:
    case DRM_XE_EXEC:
    case DRM_XE_WAIT_USER_FENCE: return 0;
    }
    return -EINVAL;
}
