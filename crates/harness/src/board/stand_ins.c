/* What the host's C program takes from an operating system, on top of start.c. No page is protected here. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t board_read(void *to, size_t bytes);
void board_write(const void *from, size_t bytes);
void board_say(const char *text, size_t bytes);
__attribute__((noreturn)) void board_exit(int status);
void *board_allocate(size_t bytes);
uint64_t board_instructions(void);

#define fread(to, size, count, stream) (board_read(to, (size) * (count)) / (size))
#define fwrite(from, size, count, stream) board_write(from, (size) * (count))
#define fprintf(stream, format, text) board_say(text, strlen(text))
#define fflush(stream) 0
#define ferror(stream) 0
#define exit board_exit
#define calloc(count, size) board_allocate((count) * (size))
#define sysconf(name) 64
#define mmap(address, bytes, ...) board_allocate(bytes)
#define MAP_FAILED NULL
#define mprotect(...) board_protect()
static int board_protect(void) { return 0; }

/* The emulator's counts repeat, so the shortest time will do. The library's atof would need a heap. */
#define atof(text) (strcmp(text, "0") ? 1e-6 : 0)
#define timespec board_time
struct board_time { int tv_sec; uint64_t tv_nsec; };
#define time_t int
#define clock_gettime(clock, time) (*(time) = (struct board_time){0, board_instructions()})

