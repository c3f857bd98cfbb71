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
    // A flow has a state that no fluid can have, or has blown up.
    EDDY_UNPHYSICAL = 13,
    // A training run blew up. The last good weights are kept.
    EDDY_DIVERGED = 14,
} eddy_status;

// Saves and restores a solver's state in one directory. It keeps no address: each call takes the arrays as they
// are then. A collective call returns the same status and message on every rank.
typedef struct eddy_checkpoint eddy_checkpoint;

// Keeps threads, scratch memory and the fits of named fields between calls. It works on the device that holds
// the field, and has finished its work on the CUDA stream when a call returns.
typedef struct eddy_compressor eddy_compressor;

// One rank's part of a compressible flow. Calls that set or advance its state are collective: they fail on all ranks
// or on none, and a failure leaves the state as it was.
typedef struct eddy_euler eddy_euler;

// The residual `(U[k + 1] - U[k]) / dt + div F(U[k])` of time levels of density, momentum and total energy, with
// first-order HLLC fluxes. It works on the device that holds the fields.
typedef struct eddy_godunov eddy_godunov;

// A refiner or an autoencoder, ready to compress with. It never changes, so threads may share it.
typedef struct eddy_model eddy_model;

// Keeps threads and scratch memory between calls. It works on the device that holds the fields, and has finished
// its work on the CUDA stream when a call returns. NaN, infinities and fill values are masked.
typedef struct eddy_physics eddy_physics;

// Keeps a model and scratch memory between calls. It works on the device that holds the fields, and has finished its
// work on the CUDA stream when a call returns. With a communicator, every call is collective.
typedef struct eddy_reconstructor eddy_reconstructor;

// Trains a model on a simulation's own fields, on the device that holds them, within a time budget.
typedef struct eddy_trainer eddy_trainer;

// Incompressible isotropic turbulence in a periodic box of side 2 pi, on the CPU.
typedef struct eddy_turbulence eddy_turbulence;

// The trade between speed and ratio.
typedef int32_t eddy_effort;

// When checkpoints are written, and how many are kept. NULL means on request only, and all.
typedef struct eddy_checkpoint_settings {
    size_t size;
    // Saves at each multiple of this step, or at the first call after it.
    int64_t every_steps;
    // Saves once this much wall time has passed since the last time.
    double every_seconds;
    // The job's time limit, counted from the opening. One checkpoint is made durable shortly before it.
    double wall_seconds;
    // Deletes all but this many checkpoints. Zero deletes nothing.
    int64_t keep;
    // A TOML file that overrides the schedule and the bounds; by default eddypack.toml in the directory, if any.
    const char *overrides;
    eddy_effort effort;
    // If not zero, only restarts: the directory is not created or locked.
    int32_t read_only;
    // Trains a refiner for each field that can have one, for this many seconds in all for each second of the
    // solver's, such as 0.05. Checkpoints use it once it helps.
    double train;
} eddy_checkpoint_settings;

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

// Where an array lies in its field, and how the field is stored. All but `start` is the same on every rank.
// NULL means a whole field, without loss.
typedef struct eddy_variable {
    size_t size;
    // All zero if the array is the whole field.
    int64_t global_shape[3];
    // The array's first cell that is no ghost, counting from zero.
    int64_t start[3];
    // A relative bound uses the range over all ranks.
    struct eddy_bound bound;
    // Points to a value that marks missing cells.
    const double *fill;
    // Zero means one.
    double spacing[3];
    // The position of the grid's first cell.
    double origin[3];
} eddy_variable;

// What a step did.
typedef int32_t eddy_step_outcome;

// Where a run resumes.
typedef struct eddy_restart_info {
    size_t size;
    int64_t step;
    double time;
    // How many ranks wrote the checkpoint.
    int64_t ranks;
    // Zero, like all the rest, if there is no checkpoint yet. The arrays are then untouched.
    int32_t found;
    // How many later checkpoints were damaged. Rank 0 gives the causes on standard error.
    int32_t skipped;
} eddy_restart_info;

// A field as it was saved.
typedef struct eddy_variable_info {
    size_t size;
    eddy_dtype dtype;
    int32_t dimensions;
    int64_t components;
    int64_t global_shape[3];
    struct eddy_bound bound;
    double spacing[3];
    double origin[3];
} eddy_variable_info;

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
    // A trained model, which is left out of a stream that it does not help.
    const struct eddy_model *model;
    // Not zero: the stream only names the model, and reading it needs `eddy_compressor_add_model`.
    int32_t model_apart;
    // Not zero: the model is used even where it does not help.
    int32_t model_always;
    // Not zero: decoded values can be mixed with new ones and compressed again under the same absolute bound, any
    // number of times, with no further error. This uses the predictor, on a copy of the field in host memory.
    int64_t rewritable;
} eddy_options;

// A field that follows from a velocity.
typedef int32_t eddy_quantity;

// How a velocity is differentiated. NULL means the defaults.
typedef struct eddy_stencil {
    size_t size;
    // The order of accuracy: 2, 4, 6 or 8. Zero means 4.
    int32_t order;
    // The field's axis, from zero, along which each component points. All zero means 0, 1, 2.
    int32_t axes[3];
    // For each axis. Near the ends of one that is not periodic, differences are one-sided.
    bool periodic[3];
    // For each axis. Zero means 1.
    double spacing[3];
    // The kinematic viscosity, for the dissipation. Zero means 1.
    double viscosity;
    // Points to a value that marks missing cells, besides the usual ones.
    const double *fill;
} eddy_stencil;

// Means over the cells whose stencils touch no masked cell. They are NaN if there is none.
typedef struct eddy_flow_statistics {
    int64_t cells;
    // The root mean square.
    double divergence;
    double enstrophy;
    double dissipation;
} eddy_flow_statistics;

// The errors of one component, over the cells that are masked in neither field.
typedef struct eddy_error_statistics {
    int64_t cells;
    // Cells that are masked in both fields, in the same way.
    int64_t masked;
    // Cells that are masked in only one field, or in different ways.
    int64_t mismatched;
    // Of the original's cells; NaN if there are none.
    struct eddy_range range;
    // Infinite if any cell is mismatched.
    double max_error;
    // The mean of the decoded field less the original: its bias.
    double mean_error;
    double mse;
    // In decibels, against the range. Infinite if there is no error.
    double psnr;
} eddy_error_statistics;

// What the components of a field to reconstruct are.
typedef int32_t eddy_variables;

// The fields that a reconstructor works on. All but `start` must be the same on every rank.
typedef struct eddy_reconstructor_setup {
    size_t size;
    // This rank's first cell in the whole grid, counted from 0. The ranks' blocks must fill a box.
    int64_t start[3];
    // The sides of a cell, which matter only with two time levels. Zeros make the grid's longest side 1.
    double spacing[3];
    // The ratio of specific heats; 0 for 1.4.
    double gamma;
    eddy_variables variables;
    // Must be 0.
    int32_t reserved;
} eddy_reconstructor_setup;

// How the known cells of a sample are spread.
typedef int32_t eddy_pattern;

// A random choice of cells, which does not depend on how the grid is shared among ranks.
typedef struct eddy_sampling {
    size_t size;
    // The share of the cells that is kept; 0 for 0.1.
    double known;
    int64_t seed;
    eddy_pattern pattern;
    // Must be 0.
    int32_t reserved;
} eddy_sampling;

typedef int32_t eddy_method;

typedef int32_t eddy_local_layer;

typedef int32_t eddy_global_layer;

// How to reconstruct. A method passes over the members that it has no use for.
typedef struct eddy_reconstruction {
    size_t size;
    eddy_method method;
    // The steered recipe's passes over the cells; 0 for 1.
    int32_t passes;
    // Steps of fitting, or a network's epochs; 0 for 800 or 5000.
    int64_t steps;
    int64_t seed;
    // The learning rate of the paper's networks; 0 for 1e-4.
    double rate;
    eddy_local_layer local_layer;
    eddy_global_layer global_layer;
    // GraphGPS's lambda: 1, 2 or 3 for 6, 18 or 26 neighbours; 0 for 3.
    int32_t reach;
    // Dense message passing, in place of guided.
    bool dense;
    // Feature propagation, in place of the masked projection.
    bool unmasked;
    // Both optimisers descend the data loss, as in the authors' code.
    bool as_released;
    // Must be false.
    bool reserved;
} eddy_reconstruction;

// What training in situ has done so far.
typedef struct eddy_reconstructor_progress {
    size_t size;
    int64_t steps;
    int64_t snapshots;
    double seconds;
    // A running mean of the squared error, over that of the recipe's first guess.
    double loss;
} eddy_reconstructor_progress;

// What lies beyond a face of the grid.
typedef int32_t eddy_boundary;

// The grid and the gas of a compressible flow. Zero it, and set at least `shape`.
typedef struct eddy_domain {
    // Cells along x, y and z, over all ranks.
    int64_t shape[3];
    // All zero means cubic cells that make the longest side 1.
    double spacing[3];
    // The ratio of specific heats. Zero means 1.4.
    double gamma;
    // The lower and the upper end of x, then of y, then of z.
    eddy_boundary boundaries[6];
} eddy_domain;

// The settings of an Euler solver, the same on every rank.
typedef struct eddy_euler_setup {
    size_t size;
    struct eddy_domain domain;
    // Zero means EDDY_F32.
    eddy_dtype dtype;
    // Whether the state lives on a GPU: the thread's current one or, without one, the rank's share of its node's.
    bool on_gpu;
    // The share of a cell that the fastest wave crosses in a step. Zero means 0.45.
    double cfl;
    // A fixed step, in place of `cfl`.
    double step;
} eddy_euler_setup;

// The settings of a turbulence solver. With neither `viscosity` nor `reynolds`, the grid just resolves the flow.
typedef struct eddy_turbulence_setup {
    size_t size;
    // Cells along each axis: an even number.
    int32_t n;
    // Whether the energy is held constant. Otherwise the flow decays.
    bool forced;
    int64_t seed;
    // The kinematic viscosity.
    double viscosity;
    // The Taylor-scale Reynolds number at the start, in place of `viscosity`.
    double reynolds;
} eddy_turbulence_setup;

// Where a turbulent flow is, and its means over the box.
typedef struct eddy_turbulence_statistics {
    int64_t steps;
    double time;
    double viscosity;
    double energy;
    double u_rms;
    double dissipation;
    double re_lambda;
    // The highest wavenumber times the Kolmogorov length. Well below 1, the grid is too coarse.
    double kmax_eta;
} eddy_turbulence_statistics;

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

// Which network to train.
typedef int32_t eddy_network;

// The settings of a trainer, the same on every rank. NULL means the defaults.
typedef struct eddy_training {
    size_t size;
    eddy_network network;
    // The order of the differences in the physics terms: 2 (the default), 4, 6 or 8.
    int32_t stencil_order;
    // The bound that a refiner will be used with; by default 0.01 of the range.
    struct eddy_bound bound;
    // Training takes this many seconds for each second between calls; by default 0.05.
    double time_share;
    // In place of `time_share`: the seconds that a call takes, on average.
    double seconds_per_call;
    // The weight of the mean squared divergence.
    double lambda;
    // The weight of the squared error in enstrophy.
    double beta;
    // The cells' size along each of the field's axes, which `lambda` and `beta` need.
    double spacing[3];
    // Not zero: the components point along the last, middle and first axis, as for u[z][y][x].
    int32_t reversed_axes;
    // Not zero: `lambda` weighs the divergence of the error, not that of the decoded field.
    int32_t compressible;
    // The learning rate falls to zero over this many steps; by default training never ends.
    int64_t steps;
    // The learning rate; by default 1.5e-3 for a refiner, and otherwise 1e-4.
    double rate;
    // The cells along each axis of a step's box; by default 24 for a refiner, and otherwise 64.
    int64_t crop;
    int64_t seed;
    // A cap on the memory of tensors, in bytes; by default 1 GiB.
    int64_t memory_limit;
    // Points to a value that marks missing cells.
    const double *fill;
} eddy_training;

// How training stands.
typedef struct eddy_training_progress {
    size_t size;
    // Over all restarts.
    int64_t steps;
    // The recent loss, over the mean squared error without a network.
    double relative_loss;
    // Since the trainer was created.
    double seconds;
    // The most memory that tensors have taken.
    int64_t peak_bytes;
    // Not zero once training has blown up, or taken all its steps.
    int64_t stopped;
} eddy_training_progress;

#define EDDY_NOT_DUE 0

// The arrays are compressed, and are being written.
#define EDDY_SAVED 1

// The time limit is near. The checkpoint is durable, and the solver should stop.
#define EDDY_OUT_OF_TIME 2

#define EDDY_F32 1

#define EDDY_F64 2

// A complex number of two floats. This and the rest are for checkpoints only.
#define EDDY_C32 3

// A complex number of two doubles.
#define EDDY_C64 4

#define EDDY_I32 5

#define EDDY_I64 6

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

#define EDDY_DIVERGENCE 0

// Three components, or the last alone, which is all that a plane flow has.
#define EDDY_VORTICITY 1

// Half the squared vorticity.
#define EDDY_ENSTROPHY 2

// Twice the viscosity times the sum of the squared strain rates.
#define EDDY_DISSIPATION 3

// Density, u, v, w and pressure of an ideal gas.
#define EDDY_PRIMITIVE_VARIABLES 0

// Density, momentum and total energy of an ideal gas.
#define EDDY_CONSERVED_VARIABLES 1

// Any number of quantities of any kind.
#define EDDY_PLAIN_VARIABLES 2

#define EDDY_RANDOM_CELLS 0

// In a third of the cubes of 8 cells a side.
#define EDDY_CLUSTERED_CELLS 1

// Whole lines along the last axis.
#define EDDY_LINES_OF_CELLS 2

// The steered recipe with the reconstructor's model: the shipped one, until another is loaded or trained.
#define EDDY_STEERED 0

// The steered recipe with no network.
#define EDDY_STEERED_UNTRAINED 1

// The steered recipe with a network that is fitted to the known cells alone.
#define EDDY_STEERED_FITTED 2

// The nearest known cell, on one rank.
#define EDDY_NEAREST_CELL 3

// Local kriging, on one rank.
#define EDDY_LOCAL_KRIGING 4

// The GraphGPS of Cassia and Kerswell. Like its four baselines, it needs a gas at two time levels.
#define EDDY_GRAPHGPS 5

#define EDDY_BASELINE_CNN 6

#define EDDY_BASELINE_GAT 7

#define EDDY_BASELINE_AUTOENCODER 8

#define EDDY_BASELINE_TRANSFORMER 9

#define EDDY_SHOCK_AWARE_GAT 0

#define EDDY_GAT 1

#define EDDY_GCN 2

#define EDDY_SAGE 3

#define EDDY_MAMBA2 0

#define EDDY_LINEAR_TRANSFORMER 1

#define EDDY_EXPHORMER 2

// The last cell, repeated: waves leave.
#define EDDY_ZERO_GRADIENT 0

#define EDDY_PERIODIC 1

// A wall.
#define EDDY_REFLECTING 2

// A small network after the transform's decoder, which raises its ratio.
#define EDDY_REFINER 0

// The physics-driven convolutional autoencoder.
#define EDDY_AUTOENCODER 1

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Creates and locks a directory of checkpoints, for one process without MPI.
enum eddy_status eddy_checkpoint_open(const char *directory,
                                      const struct eddy_checkpoint_settings *settings,
                                      const struct eddy_execution *execution,
                                      struct eddy_checkpoint **checkpoint);

// Collective. As eddy_checkpoint_open, over a duplicate of the communicator with this Fortran handle.
enum eddy_status eddy_checkpoint_open_mpi(int32_t communicator,
                                          const char *directory,
                                          const struct eddy_checkpoint_settings *settings,
                                          const struct eddy_execution *execution,
                                          struct eddy_checkpoint **checkpoint);

// Collective. Waits until every checkpoint is durable, and frees the handle even if that fails. Accepts NULL.
// Call it before MPI_Finalize.
enum eddy_status eddy_checkpoint_close(struct eddy_checkpoint *checkpoint);

// Describes one of this rank's boxes of a field, but keeps no address. Repeat a name for several boxes. A rank
// without cells gives an empty shape, or does not register.
enum eddy_status eddy_checkpoint_register(struct eddy_checkpoint *checkpoint,
                                          const char *name,
                                          const struct eddy_field *field,
                                          const struct eddy_variable *variable);

// Forgets this rank's boxes and the names of its opaque bytes, as after regridding.
enum eddy_status eddy_checkpoint_unregister_all(struct eddy_checkpoint *checkpoint);

// Collective. Saves the arrays if a checkpoint is due, and returns as soon as they may change again. It also moves
// an earlier write along, and reports it if it has failed. `fields` are the registered arrays as they are now, in
// order; one that gives no halo may include its registered ghost cells. `action` may be NULL.
enum eddy_status eddy_checkpoint_step(struct eddy_checkpoint *checkpoint,
                                      int64_t step,
                                      double time,
                                      const struct eddy_field *fields,
                                      int64_t count,
                                      eddy_step_outcome *action);

// Collective. Tells whether eddy_checkpoint_step will save at this step, for a solver that has to prepare.
enum eddy_status eddy_checkpoint_due(struct eddy_checkpoint *checkpoint, int64_t step, bool *due);

// Makes the next step save. One rank's request is enough. Not for signal handlers: set a flag there.
enum eddy_status eddy_checkpoint_request(struct eddy_checkpoint *checkpoint);

// Collective. Returns once every checkpoint so far is durable.
enum eddy_status eddy_checkpoint_wait(struct eddy_checkpoint *checkpoint);

// Queues later calls' device work on this cudaStream_t or CUstream.
enum eddy_status eddy_checkpoint_set_stream(struct eddy_checkpoint *checkpoint, void *cuda_stream);

// Collective. Fills the registered arrays from the latest checkpoint that is whole or, unless `name` is NULL or
// empty, from the one named, as in "step-120" or "000003-step-120". With nothing registered, it only selects the
// checkpoint. After a failure the arrays' contents are undefined.
enum eddy_status eddy_checkpoint_restart(struct eddy_checkpoint *checkpoint,
                                         const char *name,
                                         const struct eddy_field *fields,
                                         int64_t count,
                                         struct eddy_restart_info *info);

// Names a value for every later checkpoint. Those of rank 0 are saved, bit for bit.
enum eddy_status eddy_checkpoint_set_real(struct eddy_checkpoint *checkpoint, const char *name, double value);

// As eddy_checkpoint_set_real.
enum eddy_status eddy_checkpoint_set_integer(struct eddy_checkpoint *checkpoint, const char *name, int64_t value);

// As eddy_checkpoint_set_real, for UTF-8.
enum eddy_status eddy_checkpoint_set_text(struct eddy_checkpoint *checkpoint, const char *name, const char *value);

// Copies this rank's opaque bytes, from host memory, for the next step only. From then on, a step that saves
// without them fails.
enum eddy_status eddy_checkpoint_set_bytes(struct eddy_checkpoint *checkpoint,
                                           const char *name,
                                           const void *data,
                                           size_t bytes);

// A named value of the checkpoint that the last restart read, or EDDY_NOT_FOUND.
enum eddy_status eddy_checkpoint_get_real(struct eddy_checkpoint *checkpoint, const char *name, double *value);

// As eddy_checkpoint_get_real.
enum eddy_status eddy_checkpoint_get_integer(struct eddy_checkpoint *checkpoint, const char *name, int64_t *value);

// As eddy_checkpoint_get_real. It adds no NUL, and sets `bytes` to the length, also with EDDY_BUFFER_TOO_SMALL.
enum eddy_status eddy_checkpoint_get_text(struct eddy_checkpoint *checkpoint,
                                          const char *name,
                                          void *text,
                                          size_t capacity,
                                          size_t *bytes);

// As eddy_checkpoint_get_text, for the opaque bytes of any rank that wrote the checkpoint.
enum eddy_status eddy_checkpoint_get_bytes(struct eddy_checkpoint *checkpoint,
                                           const char *name,
                                           int64_t rank,
                                           void *data,
                                           size_t capacity,
                                           size_t *bytes);

// Describes a field of the checkpoint that the last restart read.
enum eddy_status eddy_checkpoint_variable_info(struct eddy_checkpoint *checkpoint,
                                               const char *name,
                                               struct eddy_variable_info *info);

enum eddy_status eddy_compressor_create(const struct eddy_execution *execution, struct eddy_compressor **compressor);

// Accepts NULL. No other thread may be using the compressor.
enum eddy_status eddy_compressor_destroy(struct eddy_compressor *compressor);

// Queues later calls' device work on this cudaStream_t or CUstream.
enum eddy_status eddy_compressor_set_stream(struct eddy_compressor *compressor, void *cuda_stream);

// Lets later calls read streams that only name this model. The compressor keeps its own reference.
enum eddy_status eddy_compressor_add_model(struct eddy_compressor *compressor, const struct eddy_model *model);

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

// Reads a model file, such as `eddypack train` writes.
enum eddy_status eddy_model_load(const char *path, struct eddy_model **model);

// The file is complete and durable, or as it was.
enum eddy_status eddy_model_save(const struct eddy_model *model, const char *path);

// Accepts NULL.
enum eddy_status eddy_model_destroy(struct eddy_model *model);

enum eddy_status eddy_physics_create(const struct eddy_execution *execution, struct eddy_physics **physics);

// Accepts NULL.
enum eddy_status eddy_physics_destroy(struct eddy_physics *physics);

// Writes a quantity of a velocity of two or three components into `derived`, which has its type and shape and does
// not overlap it. The result is NaN where a stencil touches a masked cell.
enum eddy_status eddy_derive(struct eddy_physics *physics,
                             eddy_quantity quantity,
                             const struct eddy_field *velocity,
                             const struct eddy_stencil *stencil,
                             const struct eddy_field *derived);

// The means of a velocity's quantities.
enum eddy_status eddy_measure_flow(struct eddy_physics *physics,
                                   const struct eddy_field *velocity,
                                   const struct eddy_stencil *stencil,
                                   struct eddy_flow_statistics *statistics);

// Compares two fields of one type and shape. `errors` has room for each component. `fill` may be NULL.
enum eddy_status eddy_compare(struct eddy_physics *physics,
                              const struct eddy_field *original,
                              const struct eddy_field *decoded,
                              const double *fill,
                              struct eddy_error_statistics *errors);

// For a grid that one process holds whole. A null `setup` or `execution` has every default.
enum eddy_status eddy_reconstructor_create(const struct eddy_reconstructor_setup *setup,
                                           const struct eddy_execution *execution,
                                           struct eddy_reconstructor **reconstructor);

// For a grid that the ranks of a communicator share. It takes the Fortran handle: `MPI_Comm_c2f` gives it in C.
enum eddy_status eddy_reconstructor_create_mpi(int32_t communicator,
                                               const struct eddy_reconstructor_setup *setup,
                                               const struct eddy_execution *execution,
                                               struct eddy_reconstructor **reconstructor);

enum eddy_status eddy_reconstructor_destroy(struct eddy_reconstructor *reconstructor);

// Copies `full` into `sparse`, with NaN in the cells that the sampling leaves out.
enum eddy_status eddy_sample(struct eddy_reconstructor *reconstructor,
                             const struct eddy_field *full,
                             const struct eddy_field *sparse,
                             const struct eddy_sampling *sampling);

// Fills in the NaN cells of `field`, and leaves the others as they are. `later` is null, or a second time level `dt`
// after the first, which is filled in too. `uncertainty` is null, or gets each value's estimated standard error.
enum eddy_status eddy_reconstruct(struct eddy_reconstructor *reconstructor,
                                  const struct eddy_field *field,
                                  const struct eddy_field *later,
                                  double dt,
                                  const struct eddy_reconstruction *how,
                                  const struct eddy_field *uncertainty);

// Trains the reconstructor's model further on a complete field, to rebuild it from samples like `sampling`. Calls
// take `seconds` each on average: what one overspends, the next ones save. `later` and `progress` may be null.
enum eddy_status eddy_reconstructor_train(struct eddy_reconstructor *reconstructor,
                                          const struct eddy_field *field,
                                          const struct eddy_field *later,
                                          double dt,
                                          const struct eddy_sampling *sampling,
                                          double seconds,
                                          struct eddy_reconstructor_progress *progress);

// Rank 0 reads a model file for all ranks.
enum eddy_status eddy_reconstructor_load_model(struct eddy_reconstructor *reconstructor, const char *path);

// Rank 0 writes the model to a file.
enum eddy_status eddy_reconstructor_save_model(struct eddy_reconstructor *reconstructor, const char *path);

// The paths of a directory's checkpoints, latest first, or of the one checkpoint that `path` is, as a JSON array.
// It adds no NUL, and sets `bytes` to the length, also with EDDY_BUFFER_TOO_SMALL.
enum eddy_status eddy_saved_list(const char *path, void *json, size_t capacity, size_t *bytes);

// As eddy_saved_list, for the manifest of a checkpoint, or of the latest in a directory.
enum eddy_status eddy_saved_manifest(const char *path, void *json, size_t capacity, size_t *bytes);

// As eddy_saved_manifest, for the opaque bytes that a rank saved.
enum eddy_status eddy_saved_bytes(const char *path,
                                  const char *name,
                                  int64_t rank,
                                  void *data,
                                  size_t capacity,
                                  size_t *bytes);

// Decodes the box of a saved field that has the shape of `field` and begins at `start`, one zero-based index for
// each axis. It reads only the chunks that the box touches.
enum eddy_status eddy_saved_read(const char *path,
                                 const char *name,
                                 const int64_t *start,
                                 const struct eddy_field *field,
                                 const struct eddy_execution *execution);

// A solver on one rank, which needs no MPI. It has no state until one is set.
enum eddy_status eddy_euler_create(const struct eddy_euler_setup *setup,
                                   const struct eddy_execution *execution,
                                   struct eddy_euler **solver);

// A solver whose grid is shared among the ranks of a communicator, given by its Fortran handle. Collective.
enum eddy_status eddy_euler_create_mpi(int32_t communicator,
                                       const struct eddy_euler_setup *setup,
                                       const struct eddy_execution *execution,
                                       struct eddy_euler **solver);

// Accepts NULL. Collective.
enum eddy_status eddy_euler_destroy(struct eddy_euler *solver);

// This rank's box in the whole grid: three entries each, counted from zero.
enum eddy_status eddy_euler_region(struct eddy_euler *solver, int64_t *start, int64_t *shape);

// Starts the built-in Riemann problem 1 to 6.
enum eddy_status eddy_euler_set_case(struct eddy_euler *solver, int32_t number);

// Starts a Riemann problem from 40 values: density, u, v, w and pressure of each octant in turn. The first four
// octants have high z; each four go anticlockwise from high x and y.
enum eddy_status eddy_euler_set_octants(struct eddy_euler *solver, const double *octants);

// Starts from this rank's density, u, v, w and pressure, in host or device memory.
enum eddy_status eddy_euler_set_primitive(struct eddy_euler *solver, const struct eddy_field *primitive);

// Continues from a copy of what eddy_euler_conserved gave after `steps` steps, exactly as that run did.
enum eddy_status eddy_euler_restore(struct eddy_euler *solver,
                                    const struct eddy_field *conserved,
                                    int64_t steps,
                                    double time);

// Takes one step.
enum eddy_status eddy_euler_step(struct eddy_euler *solver);

// Steps until the time is exactly `time`, unless it is already later.
enum eddy_status eddy_euler_advance(struct eddy_euler *solver, double time);

// The steps taken, and the time reached.
enum eddy_status eddy_euler_clock(struct eddy_euler *solver, int64_t *steps, double *time);

// Describes this rank's density, momentum and total energy, in place and for reading. The description holds until
// the state is next set or advanced.
enum eddy_status eddy_euler_conserved(struct eddy_euler *solver, struct eddy_field *field);

// As eddy_euler_conserved, for density, u, v, w and pressure.
enum eddy_status eddy_euler_primitive(struct eddy_euler *solver, struct eddy_field *field);

// `step` is the time between two levels.
enum eddy_status eddy_godunov_create(const struct eddy_domain *domain,
                                     double step,
                                     const struct eddy_execution *execution,
                                     struct eddy_godunov **godunov);

// Accepts NULL.
enum eddy_status eddy_godunov_destroy(struct eddy_godunov *godunov);

// Writes `count - 1` residuals of `count` levels. No output may overlap another field.
enum eddy_status eddy_godunov_residuals(struct eddy_godunov *godunov,
                                        const struct eddy_field *levels,
                                        int32_t count,
                                        const struct eddy_field *residuals);

// Writes, for each of `count` levels, the gradient of the sum of `weights[k] . residual[k]`. With the `count - 1`
// residuals as weights, that is the gradient of half their sum of squares. No output may overlap another field.
enum eddy_status eddy_godunov_gradients(struct eddy_godunov *godunov,
                                        const struct eddy_field *levels,
                                        int32_t count,
                                        const struct eddy_field *weights,
                                        const struct eddy_field *gradients);

// Forces a random flow to a steady state, which takes hundreds of steps. The time then starts at zero.
enum eddy_status eddy_turbulence_create(const struct eddy_turbulence_setup *setup,
                                        const struct eddy_execution *execution,
                                        struct eddy_turbulence **solver);

// Starts from three EDDY_F32 components of n^3 cells, without their divergence and their finest third of modes.
enum eddy_status eddy_turbulence_create_from(const struct eddy_turbulence_setup *setup,
                                             const struct eddy_field *velocity,
                                             const struct eddy_execution *execution,
                                             struct eddy_turbulence **solver);

// Accepts NULL.
enum eddy_status eddy_turbulence_destroy(struct eddy_turbulence *solver);

// Takes one step.
enum eddy_status eddy_turbulence_step(struct eddy_turbulence *solver);

// Steps until the time is exactly `time`, unless it is already later.
enum eddy_status eddy_turbulence_advance(struct eddy_turbulence *solver, double time);

// Brings u, v and w on the grid up to date, and describes them in place, for reading. Their address never changes.
enum eddy_status eddy_turbulence_velocity(struct eddy_turbulence *solver, struct eddy_field *field);

enum eddy_status eddy_turbulence_measure(struct eddy_turbulence *solver, struct eddy_turbulence_statistics *statistics);

// Writes the energy of the modes whose wavenumber rounds to 0, 1, ... `shells - 1`. Beyond 0.58 n, there is none.
enum eddy_status eddy_turbulence_spectrum(struct eddy_turbulence *solver, double *energies, int64_t shells);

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

// For one process.
enum eddy_status eddy_trainer_create(const struct eddy_training *training,
                                     const struct eddy_execution *execution,
                                     struct eddy_trainer **trainer);

// The ranks of a communicator, given by its Fortran handle (MPI_Comm_c2f), train one model together. This is
// collective, as are `eddy_trainer_offer`, `_save`, `_resume` and `_destroy`.
enum eddy_status eddy_trainer_create_mpi(int32_t communicator,
                                         const struct eddy_training *training,
                                         const struct eddy_execution *execution,
                                         struct eddy_trainer **trainer);

// Accepts NULL.
enum eddy_status eddy_trainer_destroy(struct eddy_trainer *trainer);

// Trains on this rank's block, of one component or three, for as long as the budget allows. `progress` may be NULL.
// If the loss blows up, this returns EDDY_DIVERGED once; later calls do nothing, and the last good model stays.
enum eddy_status eddy_trainer_offer(struct eddy_trainer *trainer,
                                    const struct eddy_field *field,
                                    struct eddy_training_progress *progress);

// Makes a model of the network as it is now. Fails with EDDY_NOT_FOUND before the first step.
enum eddy_status eddy_trainer_model(struct eddy_trainer *trainer, struct eddy_model **model);

// Rank 0 writes all that training needs to go on after a restart, if it has begun.
enum eddy_status eddy_trainer_save(struct eddy_trainer *trainer, const char *path);

// Goes on from what `eddy_trainer_save` wrote, on any device and number of ranks. With no such file, it does nothing.
enum eddy_status eddy_trainer_resume(struct eddy_trainer *trainer, const char *path);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* EDDYPACK_H */
