/* A library that uses malloc at the most awkward times. See test_native_code.py. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define LARGE 100000

static char *block;

static void resize(void)
{
    static size_t size = LARGE;
    block = realloc(block, size += LARGE);
    if (block[LARGE - 1] != 7) {
        abort();
    }
}

/* Runs before Tenure's constructor, so its fork handlers run while the core holds its locks. */
__attribute__((constructor)) static void start(void)
{
    block = memset(malloc(LARGE), 7, LARGE);
    pthread_atfork(resize, resize, resize);
}

__attribute__((destructor)) static void end(void)
{
    resize();
    free(block);
}

void adopt(char *other)
{
    free(block);
    block = memset(other, 7, LARGE);
}

static void *allocate_while_cancelled(void *finished)
{
    pthread_cancel(pthread_self());
    void *volatile large = malloc(400 * LARGE);
    free(large);
    *(int *)finished = 1;
    pthread_testcancel();
    return NULL;
}

int malloc_is_no_cancellation_point(void)
{
    pthread_t thread;
    int finished = 0;
    void *result;
    pthread_create(&thread, NULL, allocate_while_cancelled, &finished);
    pthread_join(thread, &result);
    return finished && result == PTHREAD_CANCELED;
}
