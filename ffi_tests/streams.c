// Streams through the C ABI, on the host.
#define _GNU_SOURCE
#include <fenv.h>
#include <pthread.h>

#include "fields.h"

static eddy_compressor *compressor;
static float values[2 * CELLS], decoded[2 * CELLS];
static char stream[CAPACITY], other[CAPACITY];
static size_t bytes;

static void the_bound_holds_and_the_stream_describes_itself(void) {
    eddy_field field = describe(values, 2), output = describe(decoded, 2);
    eddy_options options = within(EDDY_RELATIVE, 1e-3);
    size_t capacity;
    OK(eddy_max_stream_bytes(&field, &capacity));
    CHECK(capacity == sizeof values + sizeof values / 100 + 512);
    OK(eddy_compress(compressor, &field, &options, stream, sizeof stream, &bytes));
    OK(eddy_verify(compressor, stream, bytes));
    OK(eddy_decompress(compressor, stream, bytes, &output));

    eddy_info info = {.size = sizeof info};
    OK(eddy_read_info(stream, sizeof stream, &info));
    CHECK(info.dtype == EDDY_F32 && info.dimensions == 3 && info.components == 2 && info.shape[2] == NZ);
    CHECK(info.stream_bytes == (int64_t)bytes && info.field_bytes == sizeof values && bytes < sizeof values / 8);
    CHECK(info.bound.kind == EDDY_RELATIVE && info.bound.value == 1e-3 && !info.has_fill && info.max_error <= 2e-3);
    for (int i = 0; i < 2 * CELLS; i++) CHECK(fabs((double)decoded[i] - values[i]) <= info.max_error);

    eddy_range recorded, found[2];
    double max_error;
    OK(eddy_find_ranges(compressor, &field, NULL, found));
    OK(eddy_read_component_info(stream, bytes, 1, &recorded, &max_error));
    CHECK(recorded.min == found[1].min && recorded.max == found[1].max && fabs(recorded.max - 3) < 1e-3);
}

static void gives_the_same_stream(eddy_field field) {
    eddy_options options = within(EDDY_RELATIVE, 1e-3);
    size_t length;
    OK(eddy_compress(compressor, &field, &options, other, sizeof other, &length));
    CHECK(length == bytes && !memcmp(other, stream, bytes));
}

static void every_layout_is_used_in_place(void) {
    static float ghosted[2][NX + 2][NY + 4][NZ + 6], interleaved[CELLS][2], fortran[2][NZ][NY + 2][NX];
    memset(ghosted, 0xff, sizeof ghosted);
    for (int i = 0; i < 2 * CELLS; i++) {
        int c = i / CELLS, cell = i % CELLS;
        interleaved[cell][c] = ghosted[c][cell / (NY * NZ) + 1][cell / NZ % NY + 2][cell % NZ + 3] = values[i];
    }
    eddy_field field = describe(&ghosted[0][0][0][0], 2);
    memcpy(field.halo, (int64_t[]){1, 2, 3}, sizeof field.halo);
    gives_the_same_stream(field);
    field.data = NULL;
    field.component_data = (const void *[]){ghosted[0], ghosted[1]};
    gives_the_same_stream(field);
    field = describe(interleaved[0], 2);
    memcpy(field.strides, (int64_t[]){2 * NY * NZ, 2 * NZ, 2}, sizeof field.strides);
    field.component_stride = 1;
    gives_the_same_stream(field);

    field = describe(&fortran[0][0][0][0], 2);
    field.order = EDDY_FORTRAN_ORDER;
    field.halo[1] = 1;
    OK(eddy_decompress(compressor, stream, bytes, &field));
    for (int i = 0; i < 2 * CELLS; i++) {
        int c = i / CELLS, x = i % CELLS / (NY * NZ), y = i / NZ % NY, z = i % NZ;
        CHECK(fortran[c][z][y + 1][x] == decoded[i] && fortran[c][z][0][x] == 0 && fortran[c][z][NY + 1][x] == 0);
    }
}

static void regions_and_previews_match_the_whole(void) {
    float part[2][2][5][5];
    eddy_field field = {.data = part, .dtype = EDDY_F32, .dimensions = 3, .shape = {2, 5, 5}, .components = 2};
    OK(eddy_decompress_region(compressor, stream, bytes, (int64_t[]){3, 29, 30}, &field));
    CHECK(part[1][1][4][3] == decoded[CELLS + (4 * NY + 33) * NZ + 33]);
    OK(eddy_preview(compressor, stream, bytes, 8, &field));
    CHECK(part[1][1][4][3] == decoded[CELLS + (8 * NY + 32) * NZ + 24]);
}

static void options_reach_the_codec(void) {
    eddy_field field = describe(values, 1);
    eddy_options options = within(EDDY_RELATIVE, 1e-3);
    eddy_info info = {.size = sizeof info};
    size_t length;
    options.fill = &(double){-999};
    options.ranges = &(eddy_range){0, 100};
    options.name = "pressure";
    options.effort = EDDY_FASTEST;
    OK(eddy_compress(compressor, &field, &options, other, sizeof other, &length));
    OK(eddy_read_info(other, length, &info));
    CHECK(info.has_fill && info.fill == -999 && info.max_error > 0.01 && info.max_error <= 0.1);
    options = within(EDDY_SIZE, 2000);
    OK(eddy_compress(compressor, &field, &options, other, sizeof other, &length));
    CHECK(length <= 2000);
}

static void structs_can_grow(void) {
    eddy_field field = describe(values, 2);
    struct {
        eddy_options known;
        int64_t later;
    } newer = {within(EDDY_RELATIVE, 1e-3), 0};
    size_t length;
    newer.known.size = sizeof newer;
    OK(eddy_compress(compressor, &field, &newer.known, other, sizeof other, &length));
    newer.later = 1;
    FAILS(eddy_compress(compressor, &field, &newer.known, other, sizeof other, &length), EDDY_INVALID_ARGUMENT,
          "newer release");
    newer.known.size = offsetof(eddy_options, effort);
    newer.known.effort = 99;
    OK(eddy_compress(compressor, &field, &newer.known, other, sizeof other, &length));
    CHECK(length == bytes);

    eddy_info older = {.size = offsetof(eddy_info, shape), .shape = {-1}};
    OK(eddy_read_info(stream, bytes, &older));
    CHECK(older.components == 2 && older.shape[0] == -1 && older.size == offsetof(eddy_info, shape));
}

static void bad_arguments_are_named(void) {
    const eddy_field good = describe(values, 2);
    const eddy_options fine = within(EDDY_RELATIVE, 1e-3);
    size_t length = 7;
#define REFUSES(change, cause)                                                                                  \
    do {                                                                                                        \
        eddy_field field = good;                                                                                \
        eddy_options options = fine;                                                                            \
        change;                                                                                                 \
        FAILS(eddy_compress(compressor, &field, &options, other, sizeof other, &length), EDDY_INVALID_ARGUMENT, \
              cause);                                                                                           \
    } while (0)
    REFUSES((field.data = NULL, field.halo[0] = 1), "null");
    REFUSES(field.data = (char *)values + 1, "aligned");
    REFUSES(field.dtype = 0, "dtype");
    REFUSES(field.dimensions = 4, "dimensions");
    REFUSES(field.shape[1] = -3, "negative");
    REFUSES(field.shape[1] = 0, "no cells");
    REFUSES(field.shape[1] = field.shape[2] = INT64_MAX, "beyond any memory");
    REFUSES(field.halo[2] = INT64_MAX, "beyond any memory");
    REFUSES(field.strides[0] = field.strides[1] = field.strides[2] = 1, "overlap");
    REFUSES(field.component_stride = 1, "overlap");
    REFUSES(field.order = 2, "eddy_order");
    REFUSES(options.size = 0, "sizeof");
    REFUSES(options.bound.value = -1, "negative");
    REFUSES(options.bound.value = NAN, "NaN");
    REFUSES(options.bound.kind = 0, "no kind");
    REFUSES(options.bound.kind = 99, "eddy_bound_kind");
    REFUSES(options.codec = 99, "eddy_codec");
    REFUSES(options.name = "\xff", "UTF-8");
    FAILS(eddy_compress(NULL, &good, &fine, other, sizeof other, &length), EDDY_INVALID_ARGUMENT, "`compressor`");
    FAILS(eddy_compress(compressor, NULL, &fine, other, sizeof other, &length), EDDY_INVALID_ARGUMENT, "`field`");
    FAILS(eddy_compress(compressor, &good, &fine, NULL, sizeof other, &length), EDDY_INVALID_ARGUMENT, "`stream`");
    FAILS(eddy_compress(compressor, &good, &fine, other, sizeof other, NULL), EDDY_INVALID_ARGUMENT, "`bytes`");
    FAILS(eddy_compress(compressor, &good, &fine, values, sizeof values, &length), EDDY_INVALID_ARGUMENT, "overlap");
    CHECK(length == 7);
    FAILS(eddy_compressor_create(NULL, NULL), EDDY_INVALID_ARGUMENT, "`compressor`");
    FAILS(eddy_device_free(values), EDDY_INVALID_ARGUMENT, "not from eddy_device_allocate");
    OK(eddy_compressor_destroy(NULL));
}

static void a_short_buffer_is_not_overrun(void) {
    eddy_field field = describe(values, 2);
    eddy_options options = within(EDDY_RELATIVE, 1e-3);
    char size[32];
    size_t needed = 0;
    snprintf(size, sizeof size, "%zu", bytes);
    char canary = other[bytes - 1] = (char)~stream[bytes - 1];
    FAILS(eddy_compress(compressor, &field, &options, other, bytes - 1, &needed), EDDY_BUFFER_TOO_SMALL, size);
    CHECK(needed == bytes && other[bytes - 1] == canary);
    FAILS(eddy_compress(compressor, &field, &options, NULL, 0, &needed), EDDY_BUFFER_TOO_SMALL, size);
}

static void bad_streams_leave_the_field_alone(void) {
    static float kept[2 * CELLS];
    eddy_field field = describe(kept, 2), smaller = describe(kept, 1);
    memcpy(other, stream, bytes);
    other[bytes - 20] ^= 1;
    FAILS(eddy_decompress(compressor, other, bytes, &field), EDDY_CORRUPT, "damaged");
    FAILS(eddy_verify(compressor, other, bytes), EDDY_CORRUPT, "damaged");
    FAILS(eddy_decompress(compressor, stream, bytes - 1, &field), EDDY_CORRUPT, "truncated");
    FAILS(eddy_decompress(compressor, values, bytes, &field), EDDY_CORRUPT, "not an eddypack stream");
    FAILS(eddy_decompress(compressor, stream, bytes, &smaller), EDDY_INVALID_ARGUMENT, "stream");
    for (int i = 0; i < 2 * CELLS; i++) CHECK(kept[i] == 0);
}

static void the_hosts_traps_and_rounding_change_nothing(void) {
    fenv_t saved;
    fegetenv(&saved);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW);
    gives_the_same_stream(describe(values, 2));
    CHECK(fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT));
    fesetenv(&saved);
}

static void *compress_and_fail(void *shared) {
    eddy_compressor *own, *used;
    eddy_field field = describe(values, 2);
    eddy_options options = within(EDDY_RELATIVE, 1e-3);
    char *buffer = malloc(CAPACITY);
    size_t length;
    CHECK(!*eddy_last_error());
    OK(eddy_compressor_create(NULL, &own));
    used = shared ? shared : own;
    for (int call = 0; call < 5; call++) {
        CHECK(eddy_verify(shared, NULL, 1) == EDDY_INVALID_ARGUMENT);
        OK(eddy_compress(used, &field, &options, buffer, CAPACITY, &length));
        CHECK(length == bytes && !memcmp(buffer, stream, bytes));
        CHECK(strstr(eddy_last_error(), shared ? "`stream`" : "`compressor`"));
    }
    OK(eddy_compressor_destroy(own));
    free(buffer);
    return NULL;
}

static void threads_may_share_a_handle_and_have_their_own_errors(void) {
    pthread_t threads[6];
    for (int i = 0; i < 6; i++) CHECK(!pthread_create(&threads[i], NULL, compress_and_fail, i % 2 ? compressor : NULL));
    for (int i = 0; i < 6; i++) CHECK(!pthread_join(threads[i], NULL));
}

int main(void) {
    fill_waves(values, 2);
    OK(eddy_compressor_create(&(eddy_execution){.size = sizeof(eddy_execution), .threads = 2}, &compressor));
    the_bound_holds_and_the_stream_describes_itself();
    every_layout_is_used_in_place();
    regions_and_previews_match_the_whole();
    options_reach_the_codec();
    structs_can_grow();
    bad_arguments_are_named();
    a_short_buffer_is_not_overrun();
    bad_streams_leave_the_field_alone();
    the_hosts_traps_and_rounding_change_nothing();
    threads_may_share_a_handle_and_have_their_own_errors();
    OK(eddy_compressor_destroy(compressor));
}
