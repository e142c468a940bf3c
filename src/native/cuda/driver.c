#include "driver.h"

#include "os/library.h"

#include <stddef.h>

tn_driver tn_cu;

const char *tn_driver_load(void)
{
    void *library = tn_library_open("libcuda.so.1");
    if (!library) {
        return tn_library_error();
    }
#define TN_RESOLVE(name, version, suffix)                                                          \
    if (!(tn_cu.name =                                                                             \
              (PFN_cu##name##_v##version)tn_library_symbol(library, "cu" #name suffix))) {         \
        return "libcuda.so.1 has no cu" #name suffix;                                              \
    }
    TN_DRIVER_FUNCTIONS(TN_RESOLVE)
    return NULL;
}
