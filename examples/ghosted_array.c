// Hands the library a ghosted array where it lies: in GPU memory if there is a GPU, and otherwise on the host.
//
//     cc ghosted_array.c $(pkg-config --cflags --libs eddypack) -lm
//     ./a.out density.eddy && eddypack decompress density.eddy density.npy
#include <eddypack.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 32, GHOSTS = 3, M = N + 2 * GHOSTS };

static double density[M][M][M];

static void check(eddy_status status) {
    if (status == EDDY_OK) return;
    fprintf(stderr, "%s\n", eddy_last_error());
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    for (int x = 0; x < M; x++)
        for (int y = 0; y < M; y++)
            for (int z = 0; z < M; z++) density[x][y][z] = 2 + sin(0.2 * x) * cos(0.15 * y + sin(0.1 * z));

    // A solver would have its array on the GPU already.
    void *array = density;
    int32_t gpus;
    if (eddy_device_count(&gpus) == EDDY_OK) {
        check(eddy_device_allocate(EDDY_CURRENT_DEVICE, sizeof density, &array));
        check(eddy_copy(array, density, sizeof density, NULL));
    }

    eddy_field field = {
        .data = array, .dtype = EDDY_F64, .dimensions = 3, .shape = {N, N, N}, .halo = {GHOSTS, GHOSTS, GHOSTS}};
    eddy_options options = {.size = sizeof options, .bound = {EDDY_RELATIVE, 1e-4}};
    eddy_compressor *compressor;
    size_t capacity, bytes;
    check(eddy_compressor_create(NULL, &compressor));
    check(eddy_max_stream_bytes(&field, &capacity));
    void *stream = malloc(capacity);
    check(eddy_compress(compressor, &field, &options, stream, capacity, &bytes));

    eddy_info info = {.size = sizeof info};
    check(eddy_read_info(stream, bytes, &info));
    printf("%d^3 cells on the %s: %zu bytes, ratio %.1f, error at most %.2e\n", N, gpus ? "GPU" : "CPU", bytes,
           (double)info.field_bytes / bytes, info.max_error);

    if (argc > 1) {
        FILE *file = fopen(argv[1], "wb");
        if (!file || fwrite(stream, 1, bytes, file) != bytes || fclose(file)) {
            perror(argv[1]);
            return EXIT_FAILURE;
        }
    }
    free(stream);
    check(eddy_compressor_destroy(compressor));
    if (gpus) check(eddy_device_free(array));
}
