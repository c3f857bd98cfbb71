// Ranks train one refiner while they simulate, then each compresses its flow with it. Every rank runs a small
// turbulent flow of its own; in a real solver it would offer its block of one flow, in host or GPU memory.
//
//     mpicc in_situ_training.c $(pkg-config --cflags --libs eddypack)
//     mpirun -n 2 ./a.out [STEPS]      # a second run goes on from training.state
#include <eddypack.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void check(eddy_status status) {
    if (status == EDDY_OK) return;
    fprintf(stderr, "%s\n", eddy_last_error());
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static size_t stream_bytes(const eddy_field *field, const eddy_options *options) {
    eddy_compressor *compressor;
    size_t capacity, bytes;
    check(eddy_compressor_create(NULL, &compressor));
    check(eddy_max_stream_bytes(field, &capacity));
    void *stream = malloc(capacity);
    check(eddy_compress(compressor, field, options, stream, capacity, &bytes));
    free(stream);
    check(eddy_compressor_destroy(compressor));
    return bytes;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, steps = argc > 1 ? atoi(argv[1]) : 200;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    eddy_turbulence_setup setup = {.size = sizeof setup, .n = 48, .forced = true, .seed = rank};
    eddy_turbulence *solver;
    check(eddy_turbulence_create(&setup, NULL, &solver));

    eddy_bound bound = {EDDY_RELATIVE, 1e-2};
    eddy_training training = {.size = sizeof training, .bound = bound, .seconds_per_call = 0.1};
    eddy_training_progress progress = {.size = sizeof progress};
    eddy_trainer *trainer;
    check(eddy_trainer_create_mpi(MPI_Comm_c2f(MPI_COMM_WORLD), &training, NULL, &trainer));
    check(eddy_trainer_resume(trainer, "training.state"));

    eddy_field velocity;
    check(eddy_turbulence_velocity(solver, &velocity));
    for (int step = 0; step < steps; step++) {
        check(eddy_turbulence_step(solver));
        check(eddy_turbulence_velocity(solver, &velocity));
        eddy_status status = eddy_trainer_offer(trainer, &velocity, &progress);
        // Training that blows up is no reason to stop a simulation.
        if (status != EDDY_DIVERGED)
            check(status);
        else if (rank == 0)
            fprintf(stderr, "%s\n", eddy_last_error());
    }
    check(eddy_trainer_save(trainer, "training.state"));

    eddy_model *model;
    check(eddy_trainer_model(trainer, &model));
    if (rank == 0) {
        check(eddy_model_save(model, "refiner.safetensors"));
        printf("%ld steps so far; this run trained for %.2f s of %.2f s allowed, in %ld MB; relative loss %.3f\n",
               (long)progress.steps, progress.seconds, steps * training.seconds_per_call,
               (long)progress.peak_bytes / 1000000, progress.relative_loss);
    }
    eddy_options plain = {.size = sizeof plain, .bound = bound};
    eddy_options refined = {.size = sizeof refined, .bound = bound, .model = model, .model_apart = 1};
    printf("rank %d: %zu bytes, or %zu with the refiner\n", rank, stream_bytes(&velocity, &plain),
           stream_bytes(&velocity, &refined));

    check(eddy_model_destroy(model));
    check(eddy_trainer_destroy(trainer));
    check(eddy_turbulence_destroy(solver));
    MPI_Finalize();
    return EXIT_SUCCESS;
}
