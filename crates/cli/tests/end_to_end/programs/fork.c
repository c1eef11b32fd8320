/* Forks after loading, as a server does. Each process has its own number of frames, and so its own state. */

#include "frames.h"
#include <sys/wait.h>
#include <unistd.h>

static void compare_frames(int count) {
    while (count--) compare_a_frame();
}

static void await_children(void) {
    for (int status; wait(&status) > 0;) assert(status == 0);
}

int main(void) {
    int gate[2];
    char go;
    alarm(100);
    assert(net_open(arena, sizeof arena, "net.swap") == NET_OK && !pipe(gate));
    start_afresh();
    for (int child = 0; child < 4; child++) {
        compare_frames(child > 0);
        if (fork()) continue;
        alarm(100);
        /* The first never runs, the second waits until its parent has moved on, and the last forks again. */
        if (child == 1) assert(read(gate[0], &go, 1) == 1);
        if (child == 3 && !fork()) alarm(100), start_afresh();
        compare_frames(7 * child);
        net_release(arena);
        await_children();
        _exit(0);
    }
    compare_frames(20);
    assert(write(gate[1], "", 1) == 1);
    await_children();
    compare_frames(2);
    net_release(arena);
    puts("all agree");
    (void)contents;
    return 0;
}
