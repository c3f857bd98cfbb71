// Memory and open files stay flat over 10,000 calls each of compress, decompress and the checkpoint's step.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <eddypack_mpi.h>
#include <malloc.h>

#include "fields.h"

enum { WARM_UP = 500, CALLS = 10000, VALUES = 64 };

typedef struct {
    size_t host, device_free, files;
} usage;

static usage measure(bool on_device) {
    struct mallinfo2 heap = mallinfo2();
    usage now = {.host = heap.uordblks + heap.hblkhd};
    DIR *files = opendir("/proc/self/fd");
    while (readdir(files)) now.files++;
    closedir(files);
    if (on_device) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
        int (*retain)(void **, int), (*set_current)(void *), (*get_info)(size_t *, size_t *);
        size_t total;
        *(void **)&retain = dlsym(driver, "cuDevicePrimaryCtxRetain");
        *(void **)&set_current = dlsym(driver, "cuCtxSetCurrent");
        *(void **)&get_info = dlsym(driver, "cuMemGetInfo_v2");
        CHECK(!retain(&context, 0) && !set_current(context) && !get_info(&now.device_free, &total));
    }
    return now;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    bool on_device = !strcmp(argv[1], "device");
    float values[VALUES];
    char stream[1024];
    void *array = values;
    if (on_device) OK(eddy_device_allocate(0, sizeof values, &array));
    eddy_field field = {.data = array, .dtype = EDDY_F32, .dimensions = 2, .shape = {8, 8}};
    eddy_options options = within(EDDY_RELATIVE, 1e-2);
    options.name = "u";

    char directory[] = "flat-memory-XXXXXX";
    eddy_checkpoint_settings settings = {.size = sizeof settings, .every_steps = 100, .keep = 2};
    eddy_compressor *compressor;
    eddy_checkpoint *checkpoint;
    OK(eddy_compressor_create(NULL, &compressor));
    OK(eddy_checkpoint_open_mpi(eddy_communicator(MPI_COMM_WORLD), mkdtemp(directory), &settings, NULL, &checkpoint));
    OK(eddy_checkpoint_register(checkpoint, "u", &field, NULL));

    usage before = {0};
    for (int call = 1; call <= WARM_UP + CALLS; call++) {
        size_t bytes;
        for (int i = 0; i < VALUES; i++) values[i] = wave(call % 50, i % 8);
        OK(eddy_copy(array, values, sizeof values, NULL));
        OK(eddy_compress(compressor, &field, &options, stream, sizeof stream, &bytes));
        OK(eddy_decompress(compressor, stream, bytes, &field));
        CHECK(eddy_decompress(compressor, stream, bytes - 1, &field) == EDDY_CORRUPT);
        OK(eddy_checkpoint_step(checkpoint, call, call, &field, 1, NULL));
        if (call == WARM_UP) {
            OK(eddy_checkpoint_wait(checkpoint));
            before = measure(on_device);
        }
    }
    OK(eddy_checkpoint_wait(checkpoint));
    usage after = measure(on_device);
    printf("heap %zu to %zu bytes, free on the device %zu to %zu, open files %zu to %zu\n", before.host, after.host,
           before.device_free, after.device_free, before.files, after.files);
    // The smallest leak, one allocation a call, would be 32 bytes a call.
    CHECK(after.host < before.host + 8 * CALLS && after.files == before.files);
    CHECK(after.device_free >= before.device_free);

    OK(eddy_checkpoint_close(checkpoint));
    OK(eddy_compressor_destroy(compressor));
    MPI_Finalize();
}
