/* eddypack: error-bounded compression and checkpoints for simulation fields, in host or GPU memory.
 *
 * - A call that can fail returns an eddy_status, and eddy_last_error() then names the cause.
 * - Outputs are written only on success, unless the call says otherwise.
 * - A struct that starts with `size` can grow: zero it, and set `size` to its sizeof. Zero is each member's default.
 * - Arrays and streams may lie in host, device or managed memory. The library tells which.
 * - Any thread may make any call. Calls on one handle take turns.
 */

#ifndef EDDYPACK_H
#define EDDYPACK_H

/* Generated from src/ffi by scripts/header.sh. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The GPU of the thread's current CUDA context, or else GPU 0.
#define EDDY_CURRENT_DEVICE -1

// The outcome of a call. Later releases may add failures.
typedef enum eddy_status {
    EDDY_OK = 0,
    // An argument that no call could accept.
    EDDY_INVALID_ARGUMENT = 1,
    // The output does not fit. The call reports the size that it needs.
    EDDY_BUFFER_TOO_SMALL = 2,
    // Stored data is truncated, damaged or not ours.
    EDDY_CORRUPT = 3,
    // Stored data comes from a newer release.
    EDDY_NEWER_FORMAT = 4,
    // No usable GPU, or a build without CUDA.
    EDDY_NO_GPU = 5,
    // Host or device memory ran out.
    EDDY_OUT_OF_MEMORY = 6,
    // The CUDA driver reported a failure.
    EDDY_CUDA_ERROR = 7,
    // The operating system reported a failure.
    EDDY_IO_ERROR = 8,
    // A fault in this library.
    EDDY_INTERNAL_ERROR = 9,
    // MPI reported a failure or is not running, or the library was built without it.
    EDDY_MPI_ERROR = 10,
    // There is no such checkpoint, or no such item in it.
    EDDY_NOT_FOUND = 11,
    // Another job is writing to the checkpoint directory.
    EDDY_BUSY = 12,
    // A training run blew up. The last good weights are kept.
    EDDY_DIVERGED = 14,
} eddy_status;

// Keeps threads, scratch memory and the fits of named fields between calls. It works on the device that holds
// the field, and has finished its work on the CUDA stream when a call returns.
typedef struct eddy_compressor eddy_compressor;

// The resources that calls may use. None of these changes a result. NULL means the defaults.
typedef struct eddy_execution {
    size_t size;
    // The cudaStream_t or CUstream for work on device memory; by default the legacy default stream.
    void *cuda_stream;
    // CPU threads; by default, those that the process was given (affinity, OMP_NUM_THREADS).
    int64_t threads;
    // A cap on scratch memory, in bytes.
    int64_t scratch_limit;
} eddy_execution;

// The type of an array's values.
typedef int32_t eddy_dtype;

// Which axis of a contiguous array is fastest in memory.
typedef int32_t eddy_order;

// An array, where it lies. Zero it, then set `data`, `dtype`, `dimensions` and `shape`; the rest is optional.
typedef struct eddy_field {
    // The first value of the first component: a ghost cell, if there is a halo.
    const void *data;
    eddy_dtype dtype;
    // 1, 2 or 3.
    int32_t dimensions;
    // Cells along each axis, without the ghost cells.
    int64_t shape[3];
    // Ghost cells at each end of each axis. They are never read or written.
    int64_t halo[3];
    // Values, not bytes, from a cell to the next along each axis. All zero means contiguous, in `order`.
    int64_t strides[3];
    eddy_order order;
    // Zero means one.
    int32_t components;
    // Values from a component to the next. Zero, with zero `strides`, means that each follows the last.
    int64_t component_stride;
    // In place of `data`: a host array of one pointer for each component.
    const void *const *component_data;
} eddy_field;

// What an `eddy_bound`'s value means.
typedef int32_t eddy_bound_kind;

// How far decoded values may be from the original.
typedef struct eddy_bound {
    eddy_bound_kind kind;
    double value;
} eddy_bound;

// The trade between speed and ratio.
typedef int32_t eddy_effort;

// A way to code a field's values.
typedef int32_t eddy_codec;

// The lowest and highest of a component's ordinary values: not NaN, infinite or a fill value.
typedef struct eddy_range {
    double min;
    double max;
} eddy_range;

// The settings of one compression. NULL means lossless.
typedef struct eddy_options {
    size_t size;
    struct eddy_bound bound;
    eddy_effort effort;
    // Overrides the library's choice, wherever this codec can meet the bound.
    eddy_codec codec;
    // Points to a value that marks missing cells. It comes back exactly and is no part of any range.
    const double *fill;
    // Names a field that is compressed again and again, so that its fit is kept until the ratio slips.
    const char *name;
    // For a part of a larger field: the whole field's range for each component, for relative and PSNR bounds.
    const struct eddy_range *ranges;
} eddy_options;

// A stream's description.
typedef struct eddy_info {
    size_t size;
    int32_t format_version;
    eddy_dtype dtype;
    int32_t dimensions;
    int32_t components;
    int64_t shape[3];
    // The extents of a chunk, the smallest part that decodes alone.
    int64_t chunk_shape[3];
    // The order that the field had in memory. Decoding is quickest into the same.
    eddy_order order;
    bool has_fill;
    double fill;
    // The bound as it was asked for.
    struct eddy_bound bound;
    // No decoded value of any component is further than this from its original.
    double max_error;
    // The length of the stream, which may be less than that of the buffer holding it.
    int64_t stream_bytes;
    // The size of the decoded values.
    int64_t field_bytes;
} eddy_info;

#define EDDY_F32 1

#define EDDY_F64 2

// The last, as in `u[nx][ny][nz]`.
#define EDDY_C_ORDER 0

// The first, as in `u(nx, ny, nz)`.
#define EDDY_FORTRAN_ORDER 1

// Every bit is kept. The value must be zero.
#define EDDY_LOSSLESS 0

// No error is larger than the value.
#define EDDY_ABSOLUTE 1

// No error is larger than this share of its component's range.
#define EDDY_RELATIVE 2

// No error is larger than this share of its own value.
#define EDDY_POINTWISE 3

// Each component's peak signal-to-noise ratio is at least this many decibels.
#define EDDY_PSNR 4

// The stream has at most this many bytes.
#define EDDY_SIZE 5

// The field is at least this many times larger than the stream.
#define EDDY_RATIO 6

#define EDDY_BALANCED 0

// Fits nothing.
#define EDDY_FASTEST 1

// Fits on a larger sample and tries more choices.
#define EDDY_BEST 2

// The library chooses.
#define EDDY_ANY_CODEC 0

#define EDDY_PREDICTOR 1

#define EDDY_INTERPOLATION 2

#define EDDY_TRANSFORM 3

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

enum eddy_status eddy_compressor_create(const struct eddy_execution *execution, struct eddy_compressor **compressor);

// Accepts NULL. No other thread may be using the compressor.
enum eddy_status eddy_compressor_destroy(struct eddy_compressor *compressor);

// Queues later calls' device work on this cudaStream_t or CUstream.
enum eddy_status eddy_compressor_set_stream(struct eddy_compressor *compressor, void *cuda_stream);

// A capacity that holds this field's stream, whatever its values and bound.
enum eddy_status eddy_max_stream_bytes(const struct eddy_field *field, size_t *capacity);

// Compresses a field into `stream`, and sets `bytes` to the stream's length. With EDDY_BUFFER_TOO_SMALL, it sets
// `bytes` to the capacity needed. After any failure the buffer's contents are undefined.
enum eddy_status eddy_compress(struct eddy_compressor *compressor,
                               const struct eddy_field *field,
                               const struct eddy_options *options,
                               void *stream,
                               size_t capacity,
                               size_t *bytes);

// Decodes a stream into a field of the same type, shape and component count, in any layout.
enum eddy_status eddy_decompress(struct eddy_compressor *compressor,
                                 const void *stream,
                                 size_t bytes,
                                 const struct eddy_field *field);

// Decodes the box that has the field's shape and begins at `start`, one zero-based index for each axis. It reads
// only the chunks that the box touches.
enum eddy_status eddy_decompress_region(struct eddy_compressor *compressor,
                                        const void *stream,
                                        size_t bytes,
                                        const int64_t *start,
                                        const struct eddy_field *field);

// Decodes every second, fourth or eighth cell along each axis, from the first. Each of the field's extents is the
// stream's divided by `factor`, rounded up.
enum eddy_status eddy_preview(struct eddy_compressor *compressor,
                              const void *stream,
                              size_t bytes,
                              int32_t factor,
                              const struct eddy_field *field);

// Checks every checksum of a stream, without decoding it.
enum eddy_status eddy_verify(struct eddy_compressor *compressor, const void *stream, size_t bytes);

// Finds the range of each component, as a relative bound would; NaN if it has no ordinary value. `fill` may be NULL.
enum eddy_status eddy_find_ranges(struct eddy_compressor *compressor,
                                  const struct eddy_field *field,
                                  const double *fill,
                                  struct eddy_range *ranges);

// How many GPUs the process can see. If none, this sets `count` to zero and returns EDDY_NO_GPU, with the reason.
enum eddy_status eddy_device_count(int32_t *count);

// Allocates memory on a GPU, counted from zero, or on EDDY_CURRENT_DEVICE. Its contents are undefined.
enum eddy_status eddy_device_allocate(int32_t device, size_t bytes, void **pointer);

// Frees what eddy_device_allocate gave. Accepts NULL.
enum eddy_status eddy_device_free(void *pointer);

// Copies between any two kinds of memory, after the work queued on `cuda_stream`, and waits for the copy.
enum eddy_status eddy_copy(void *to, const void *from, size_t bytes, void *cuda_stream);

// The cause of this thread's latest failure, or "". Valid until the thread's next failure.
const char *eddy_last_error(void);

// For wrappers in other languages: makes `message` the last error, and returns EDDY_INVALID_ARGUMENT.
enum eddy_status eddy_refuse(const char *message);

// The library's release, as "major.minor.patch".
const char *eddy_version(void);

// Reads a stream's description without decoding it. Set `info->size` first. A stream in device memory is read on
// the legacy default stream.
enum eddy_status eddy_read_info(const void *stream, size_t bytes, struct eddy_info *info);

// Reads what a stream records of one component, counted from zero. The range is NaN if it records none.
enum eddy_status eddy_read_component_info(const void *stream,
                                          size_t bytes,
                                          int32_t component,
                                          struct eddy_range *range,
                                          double *max_error);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* EDDYPACK_H */
