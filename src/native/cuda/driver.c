#include "driver.h"

#include <dlfcn.h>
#include <stddef.h>

tn_driver tn_cu;

const char *tn_driver_load(void)
{
    /* Never closed: other libraries share the driver, and it has threads of its own. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return dlerror();
    }
#define TN_RESOLVE(name, version, suffix)                                                          \
    if (!(tn_cu.name = (PFN_cu##name##_v##version)dlsym(library, "cu" #name suffix))) {            \
        return "libcuda.so.1 has no cu" #name suffix;                                              \
    }
    TN_DRIVER_FUNCTIONS(TN_RESOLVE)
    return NULL;
}
