/* Linked in front of a real SMI library, it changes two answers. All other calls are the real one's.
 * VERSION_CALL and PCI_ID_CALL name the two functions. */
#define _GNU_SOURCE
#define STANDIN_API "SMI"
#include <dlfcn.h>
#include <stdint.h>

#include "standin.h"

#define TEXT(name) #name
#define REAL(name) ((__typeof__(&name))dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), TEXT(name)))

int VERSION_CALL(uint32_t *major) {
    int status = REAL(VERSION_CALL)(major);
    *major = number_setting(DRIVER, "MAJOR", *major);
    return status;
}

/* A GPU is known by the function bits of its true id. */
int PCI_ID_CALL(uintptr_t gpu, uint64_t *id) {
    int status = REAL(PCI_ID_CALL)(gpu, id);
    *id = number_setting(*id & 7, "PCI_ID", *id);
    return status;
}
