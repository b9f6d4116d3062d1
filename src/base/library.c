#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"

static dibs_status find_functions(const char *soname, const char *const *names, size_t count,
                                  char *functions, dibs_error *error) {
    void *const library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; i < count; i++) {
        void *const function = library == nullptr ? nullptr : dlsym(library, names[i]);
        if (function == nullptr) {
            return FAIL(error, DIBS_UNSUPPORTED, "this needs the library %s: %s", soname,
                        dlerror());
        }
        memcpy(functions + i * sizeof function, &function, sizeof function);
    }
    return DIBS_OK;
}

dibs_status library_load(const char *soname, const char *const *names, size_t count,
                         void *functions, dibs_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    void *last = nullptr;
    memcpy(&last, (char *)functions + (count - 1) * sizeof last, sizeof last);
    const dibs_status status =
        last != nullptr ? DIBS_OK : find_functions(soname, names, count, functions, error);
    pthread_mutex_unlock(&lock);
    return status;
}
