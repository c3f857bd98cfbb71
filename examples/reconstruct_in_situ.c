// Samples a running Euler solver, trains on its fields within a time budget, and rebuilds them from the samples.
// Every rank works on its own block, in GPU memory if there is a GPU.
//
//     mpicc reconstruct_in_situ.c $(pkg-config --cflags --libs eddypack) -lm
//     mpirun -n 4 ./a.out [CELLS_ALONG_AN_AXIS] [MODEL_TO_SAVE]
#include <eddypack_mpi.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const double END_TIME = 0.3, REPORT_INTERVAL = 0.1, TRAINING_SECONDS_PER_STEP = 0.02;

static void check(eddy_status status) {
    if (status == EDDY_OK) return;
    fprintf(stderr, "%s\n", eddy_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

// Five components of this rank's block, one after another.
static eddy_field allocate(const int64_t shape[3], size_t values, bool on_gpu) {
    void *data = NULL;
    if (on_gpu)
        check(eddy_device_allocate(EDDY_CURRENT_DEVICE, values * sizeof(float), &data));
    else
        data = malloc(values * sizeof(float));
    return (eddy_field){
        .data = data, .dtype = EDDY_F32, .dimensions = 3, .shape = {shape[0], shape[1], shape[2]}, .components = 5};
}

// The relative L2 error over all ranks.
static double error_of(const eddy_field *result, const eddy_field *truth, size_t values) {
    float *both = malloc(2 * values * sizeof(float));
    check(eddy_copy(both, result->data, values * sizeof(float), NULL));
    check(eddy_copy(both + values, truth->data, values * sizeof(float), NULL));
    double sums[2] = {0, 0};
    for (size_t i = 0; i < values; i++) {
        sums[0] += pow(both[i] - both[values + i], 2);
        sums[1] += pow(both[values + i], 2);
    }
    free(both);
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sqrt(sums[0] / sums[1]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank;
    int32_t gpus;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int32_t world = eddy_communicator(MPI_COMM_WORLD);
    const int64_t n = argc > 1 ? atoi(argv[1]) : 48;
    const bool on_gpu = eddy_device_count(&gpus) == EDDY_OK;

    eddy_euler *solver;
    const eddy_euler_setup flow = {.size = sizeof flow, .domain = {.shape = {n, n, n}}, .on_gpu = on_gpu};
    check(eddy_euler_create_mpi(world, &flow, NULL, &solver));
    check(eddy_euler_set_case(solver, 6));

    // One reconstructor keeps the shipped model, to show what the other one learns.
    eddy_reconstructor *shipped, *learning;
    eddy_reconstructor_setup setup = {.size = sizeof setup, .variables = EDDY_CONSERVED_VARIABLES};
    int64_t shape[3];
    check(eddy_euler_region(solver, setup.start, shape));
    check(eddy_reconstructor_create_mpi(world, &setup, NULL, &shipped));
    check(eddy_reconstructor_create_mpi(world, &setup, NULL, &learning));

    const size_t values = 5 * shape[0] * shape[1] * shape[2];
    const eddy_field sparse = allocate(shape, values, on_gpu), truth = allocate(shape, values, on_gpu);
    const eddy_sampling tenth = {.size = sizeof tenth, .known = 0.1}, all = {.size = sizeof all, .known = 1};
    eddy_reconstructor_progress progress = {.size = sizeof progress};
    for (double time = 0, report = REPORT_INTERVAL; time < END_TIME;) {
        int64_t steps;
        eddy_field state;
        check(eddy_euler_step(solver));
        check(eddy_euler_clock(solver, &steps, &time));
        check(eddy_euler_conserved(solver, &state));
        check(eddy_reconstructor_train(learning, &state, NULL, 0, &tenth, TRAINING_SECONDS_PER_STEP, &progress));
        if (time < report) continue;

        report += REPORT_INTERVAL;
        check(eddy_sample(shipped, &state, &truth, &all));
        double errors[2];
        for (int k = 0; k < 2; k++) {
            check(eddy_sample(shipped, &state, &sparse, &tenth));
            check(eddy_reconstruct(k ? learning : shipped, &sparse, NULL, 0, NULL, NULL));
            errors[k] = error_of(&sparse, &truth, values);
        }
        if (rank == 0)
            printf("time %.3f: error %.4f%% with the shipped model, %.4f%% after %ld steps of training in %.2f s\n",
                   time, 100 * errors[0], 100 * errors[1], (long)progress.steps, progress.seconds);
    }
    if (argc > 2) check(eddy_reconstructor_save_model(learning, argv[2]));

    for (int k = 0; k < 2; k++) {
        void *data = (void *)(k ? sparse : truth).data;
        on_gpu ? check(eddy_device_free(data)) : free(data);
        check(eddy_reconstructor_destroy(k ? learning : shipped));
    }
    check(eddy_euler_destroy(solver));
    return MPI_Finalize();
}
