/* The queue of all streams' work. Nothing runs until something needs it; then only what is needed
 * runs, in a seeded random order among those that the rules allow.
 *
 * Work depends only on older work, so one pass from new to old finds what is needed, and one from
 * old to new gives each a time. The queue is a fixed array, which a leak test cannot see grow. */
#include "simulator.h"

#include <string.h>
#include <sys/queue.h>

#define MAX_PENDING 4096
#define MAX_STAGED ((size_t)256 << 20)

typedef struct sim_work {
    uint64_t ticket; /* 0 while the slot is free */
    TAILQ_ENTRY(sim_work) link;
    sim_mark after[SIM_MAX_DEVICES + 1]; /* the work before it on each stream; an awaited event */
    unsigned devices, legacy, blocking;  /* a bit for each device where it is on such a stream */
    bool needed;
    uint64_t time;
    sim_task *task;
    void *buffer;
    size_t buffer_size;
    _Alignas(16) char payload[SIM_PAYLOAD];
} work;

static work slots[MAX_PENDING];
TAILQ_HEAD(works, sim_work);
static struct works pending = TAILQ_HEAD_INITIALIZER(pending);
static struct works spare = TAILQ_HEAD_INITIALIZER(spare);
static size_t slots_touched, staged;
static long pending_count;
static uint64_t next_ticket = 1, running, random_state;

void sim_seed(uint64_t seed)
{
    random_state = seed;
}

/* SplitMix64. */
uint64_t sim_random(void)
{
    uint64_t z = random_state += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

uint64_t sim_now(void)
{
    return running ? running : next_ticket;
}

long sim_count_pending(void)
{
    return pending_count;
}

bool sim_is_done(sim_mark mark)
{
    return !mark.work || mark.work->ticket != mark.ticket;
}

/* The work of a lost context is dropped. Work shared with one can never end, so it spreads. */
static void run(work *each)
{
    CUresult result = CUDA_SUCCESS;
    for (CUdevice device = 0; device < SIM_MAX_DEVICES && !result; device++) {
        result = each->devices >> device & 1 ? sim_primary(device)->sticky : CUDA_SUCCESS;
    }
    if (!result && each->task) {
        running = each->ticket;
        result = each->task(each->payload);
        running = 0;
    }
    for (CUdevice device = 0; device < SIM_MAX_DEVICES; device++) {
        if (each->devices >> device & 1 && !sim_primary(device)->sticky) {
            sim_primary(device)->sticky = result;
        }
    }
    free(each->buffer);
    staged -= each->buffer_size;
    each->ticket = 0;
    TAILQ_REMOVE(&pending, each, link);
    TAILQ_INSERT_HEAD(&spare, each, link);
    pending_count--;
}

/* Lists, newest first, the marked work up to `newest` and all that it depends on. Legacy work
 * follows all older blocking work of its context, and blocking work all older legacy work. */
static size_t gather(work *newest, work **found)
{
    size_t count = 0;
    unsigned legacy = 0, blocking = 0;
    for (work *each = newest; each; each = TAILQ_PREV(each, works, link)) {
        if (each->needed || (each->blocking & legacy) || (each->legacy & blocking)) {
            legacy |= each->legacy;
            blocking |= each->blocking;
            for (size_t i = 0; i < SIM_LENGTH(each->after); i++) {
                if (!sim_is_done(each->after[i])) {
                    each->after[i].work->needed = true;
                }
            }
            found[count++] = each;
        }
    }
    return count;
}

static uint64_t later(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Each ends a while after all that it depends on. The whiles differ by orders of magnitude, so
 * that one stream can overtake a long run of another's. */
static void schedule(work **newest_first, size_t count)
{
    uint64_t legacy[SIM_MAX_DEVICES] = {0}, blocking[SIM_MAX_DEVICES] = {0};
    while (count--) {
        work *each = newest_first[count];
        uint64_t time = 0;
        for (size_t i = 0; i < SIM_LENGTH(each->after); i++) {
            time = later(time, sim_is_done(each->after[i]) ? 0 : each->after[i].work->time);
        }
        for (CUdevice device = 0; device < SIM_MAX_DEVICES; device++) {
            time = later(time, each->legacy >> device & 1 ? blocking[device] : 0);
            time = later(time, each->blocking >> device & 1 ? legacy[device] : 0);
        }
        uint64_t scale = sim_random() % 40;
        each->time = time + 1 + (sim_random() >> (63 - scale));
        for (CUdevice device = 0; device < SIM_MAX_DEVICES; device++) {
            legacy[device] = later(legacy[device], each->legacy >> device & 1 ? each->time : 0);
            blocking[device] =
                later(blocking[device], each->blocking >> device & 1 ? each->time : 0);
        }
    }
}

static int by_time(const void *first, const void *second)
{
    const work *a = *(work *const *)first, *b = *(work *const *)second;
    bool before = a->time == b->time ? a->ticket < b->ticket : a->time < b->time;
    return a == b ? 0 : before ? -1 : 1;
}

static size_t run_needed(work *newest)
{
    static work *order[MAX_PENDING];
    size_t count = gather(newest, order);
    schedule(order, count);
    qsort(order, count, sizeof *order, by_time);
    for (size_t i = 0; i < count; i++) {
        run(order[i]);
    }
    return count;
}

void sim_run_to(sim_mark mark)
{
    if (!sim_is_done(mark)) {
        mark.work->needed = true;
        run_needed(mark.work);
    }
}

bool sim_run_context(CUcontext context)
{
    for (work *each = TAILQ_FIRST(&pending); each; each = TAILQ_NEXT(each, link)) {
        each->needed = each->devices >> context->device & 1;
    }
    return run_needed(TAILQ_LAST(&pending, works)) > 0;
}

/* A full queue makes room by running its oldest work, which depends on nothing. */
static work *append(sim_stream *const *streams, int count)
{
    if (pending_count == MAX_PENDING) {
        run(TAILQ_FIRST(&pending));
    }
    work *made = TAILQ_FIRST(&spare);
    if (made) {
        TAILQ_REMOVE(&spare, made, link);
    } else {
        made = &slots[slots_touched++];
    }
    *made = (work){.ticket = next_ticket++};
    for (int i = 0; i < count; i++) {
        unsigned bit = 1u << streams[i]->context->device;
        made->devices |= bit;
        made->legacy |= streams[i]->ordering == SIM_LEGACY ? bit : 0;
        made->blocking |= streams[i]->ordering == SIM_BLOCKING ? bit : 0;
        made->after[i] = streams[i]->last;
        streams[i]->last = (sim_mark){made, made->ticket};
    }
    TAILQ_INSERT_TAIL(&pending, made, link);
    pending_count++;
    return made;
}

void sim_enqueue(sim_stream *const *streams, int count, sim_task *task, const void *payload,
                 size_t size)
{
    for (int i = 0; i < count; i++) {
        if (sim_admit_work(streams[i]) || sim_is_capturing(streams[i])) {
            return;
        }
    }
    work *made = append(streams, count);
    made->task = task;
    memcpy(made->payload, payload, size);
}

void sim_enqueue_point(sim_stream *stream, sim_mark awaited)
{
    append(&stream, 1)->after[SIM_MAX_DEVICES] = awaited;
}

/* Staging is finite too, or a loop of large copies would take all of the host's memory. */
void sim_bequeath(sim_stream *stream, void *buffer, size_t size)
{
    stream->last.work->buffer = buffer;
    stream->last.work->buffer_size = size;
    staged += size;
    while (staged > MAX_STAGED) {
        run(TAILQ_FIRST(&pending));
    }
}
