/* A device in memory. A read that is started arrives as late as it may, and spoils its place at once. */
static unsigned char NAME_spill[UPPER_SPILL_BYTES + 1];
static struct { uint64_t offset; void *to; size_t bytes; } NAME_started;

static int NAME_memory_read(void *context, uint64_t offset, void *to, size_t bytes) {
    return context || offset + bytes > UPPER_SWAP_BYTES || !memcpy(to, NAME_file + offset, bytes);
}

static int NAME_memory_start(void *context, uint64_t offset, void *to, size_t bytes) {
    NAME_started.offset = offset, NAME_started.to = to, NAME_started.bytes = bytes;
    return context || !memset(to, GARBAGE, bytes);
}

static int NAME_memory_wait(void *context) {
    return NAME_memory_read(context, NAME_started.offset, NAME_started.to, NAME_started.bytes);
}

static int NAME_memory_reload(void *context, uint64_t offset, void *to, size_t bytes) {
    return context || offset + bytes >= sizeof NAME_spill || !memcpy(to, NAME_spill + offset, bytes);
}

static int NAME_memory_write(void *context, uint64_t offset, const void *from, size_t bytes) {
    return context || offset + bytes >= sizeof NAME_spill || !memcpy(NAME_spill + offset, from, bytes);
}

static const NAME_device NAME_memory = {
    NULL, NAME_memory_read, NAME_memory_start, NAME_memory_wait, NAME_memory_reload, NAME_memory_write,
};
