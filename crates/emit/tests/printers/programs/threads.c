/* Counts the threads of a model that has three, when they start and when the second cannot. */
#include <assert.h>
#include <pthread.h>

static int alive, allowed = 2;

static int start(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
    if (alive == allowed) return 11;
    alive++;
    return pthread_create(thread, attributes, work, argument);
}

static int join(pthread_t thread, void **result) {
    alive--;
    return pthread_join(thread, result);
}

/* A worker that sleeps has nothing to do but this. */
static int sleeping;

static int wait_counted(pthread_cond_t *condition, pthread_mutex_t *lock) {
    __atomic_add_fetch(&sleeping, 1, __ATOMIC_SEQ_CST);
    int status = pthread_cond_wait(condition, lock);
    __atomic_sub_fetch(&sleeping, 1, __ATOMIC_SEQ_CST);
    return status;
}

#define pthread_create start
#define pthread_join join
#define pthread_cond_wait wait_counted
#include "models/net.c"
#include <unistd.h>

int main(void) {
    static char arena[NET_ARENA_BYTES];
    float x[22] = {0, 1}, y[22], picked;
    const int64_t id = 0;
    const uint8_t flag = 1;
    assert(net_init(arena, sizeof arena) == NET_OK && alive == 2);
    for (int run = 0; run < 500; run++) assert(!net_run(arena, x, &id, &flag, NULL, y, &picked) && y[1] == 4);
    alarm(120);
    while (__atomic_load_n(&sleeping, __ATOMIC_SEQ_CST) != 2) sched_yield();
    net_release(arena);
    assert(alive == 0);

    allowed = 1;
    assert(net_init(arena, sizeof arena) == NET_ERR_RESOURCE && alive == 0);
    assert(net_run(arena, x, &id, &flag, NULL, y, &picked) == NET_ERR_ARENA);
    net_release(arena);
    assert(alive == 0);
    return 0;
}
