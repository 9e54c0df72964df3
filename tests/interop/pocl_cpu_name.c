/* Preload this to let the PoCL 3.0 of pyopencl's wheel compile on any x86-64 CPU.
 *
 * Its LLVM 14 calls a CPU that it does not know, such as AMD's Zen 5, "generic", and its clang
 * then fails with "unknown target CPU 'generic'". No variable or build option sets the name, and
 * LLVM is linked in. So the name is replaced where PoCL copies it.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

static int copies_cpu_name(void *caller) {
    Dl_info found;
    return dladdr(caller, &found) && found.dli_sname &&
           !strcmp(found.dli_sname, "pocl_get_llvm_cpu_name");
}

char *strncpy(char *to, const char *from, size_t size) {
    int is_generic = size == 7 && !strncmp(from, "generic", size);
    if (is_generic && copies_cpu_name(__builtin_return_address(0)))
        from = "x86-64";
    memset(to, 0, size);
    return memcpy(to, from, strnlen(from, size));
}
