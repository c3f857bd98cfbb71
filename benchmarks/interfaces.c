/* The jobs that benchmarks/interfaces.py times, on a cube of n cells a side. interfaces.f90 has the same ones. */
#include <eddypack.h>
#include <stdlib.h>

enum { HALO = 2 };

static const eddy_execution one_thread = {.size = sizeof one_thread, .threads = 1};
static eddy_compressor *compressor;
static void *stream;
static size_t stream_bytes;
static eddy_checkpoint *checkpoint;
static eddy_field *boxes;
static int64_t box_count, step;

int compress(int n, float *u, double bound, int named) {
    eddy_field field = {.data = u, .dtype = EDDY_F32, .dimensions = 3, .shape = {n, n, n}};
    eddy_options options = {.size = sizeof options, .bound = {EDDY_ABSOLUTE, bound}, .name = named ? "u" : NULL};
    size_t capacity;
    if (!compressor && eddy_compressor_create(&one_thread, &compressor)) return 1;
    if (eddy_max_stream_bytes(&field, &capacity)) return 1;
    stream = realloc(stream, capacity);
    return eddy_compress(compressor, &field, &options, stream, capacity, &stream_bytes);
}

int decompress(int n, float *u) {
    eddy_field field = {.data = u, .dtype = EDDY_F32, .dimensions = 3, .shape = {n, n, n}};
    return eddy_decompress(compressor, stream, stream_bytes, &field);
}

int open_checkpoints(const char *directory, int effort) {
    eddy_checkpoint_settings settings = {.size = sizeof settings, .every_steps = 1, .keep = 1, .effort = effort};
    box_count = 0;
    return eddy_checkpoint_open(directory, &settings, &one_thread, &checkpoint);
}

/* A box of an array with ghost cells. The axes of `start` and `shape` run from the slowest to the fastest. */
int add_box(int n, float *ghosted, double bound, const int start[3], const int shape[3]) {
    int64_t row = n + 2 * HALO;
    eddy_field field = {.dtype = EDDY_F32, .dimensions = 3, .strides = {row * row, row, 1}};
    eddy_variable place = {.size = sizeof place, .global_shape = {n, n, n}, .bound = {EDDY_ABSOLUTE, bound}};
    for (int axis = 0; axis < 3; axis++) {
        field.shape[axis] = shape[axis];
        place.start[axis] = start[axis];
        ghosted += (start[axis] + HALO) * field.strides[axis];
    }
    field.data = ghosted;
    boxes = realloc(boxes, (box_count + 1) * sizeof field);
    boxes[box_count++] = field;
    return eddy_checkpoint_register(checkpoint, "u", &field, &place);
}

int save(void) {
    return eddy_checkpoint_step(checkpoint, ++step, 0, boxes, box_count, NULL) || eddy_checkpoint_wait(checkpoint);
}

int restart(void) {
    eddy_restart_info from = {.size = sizeof from};
    return eddy_checkpoint_restart(checkpoint, NULL, boxes, box_count, &from);
}

int close_checkpoints(void) { return eddy_checkpoint_close(checkpoint); }
