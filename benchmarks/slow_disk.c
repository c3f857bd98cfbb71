/* Preloaded by benchmarks/checkpoint_peers.py: holds each thread's writes to regular files to 100 MB/s. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { NANOSECONDS_PER_BYTE = 10, SECOND = 1000000000 };

static atomic_llong waited;

double slow_disk_seconds(void) { return (double)waited / SECOND; }

static ssize_t delayed(int file, ssize_t bytes) {
    struct stat status;
    if (bytes > 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode)) {
        long long wait = bytes * NANOSECONDS_PER_BYTE;
        waited += wait;
        nanosleep(&(struct timespec){wait / SECOND, wait % SECOND}, NULL);
    }
    return bytes;
}

#define FORWARD(name, ...) return delayed(file, ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))(file, __VA_ARGS__))

ssize_t write(int file, const void *data, size_t bytes) { FORWARD(write, data, bytes); }
ssize_t writev(int file, const struct iovec *parts, int count) { FORWARD(writev, parts, count); }
ssize_t pwrite(int file, const void *data, size_t bytes, off_t at) { FORWARD(pwrite, data, bytes, at); }
ssize_t pwrite64(int file, const void *data, size_t bytes, off64_t at) { FORWARD(pwrite64, data, bytes, at); }
