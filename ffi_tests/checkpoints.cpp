// Checkpoints through the C++ header, on two ranks.
#include <eddypack_mpi.h>

#include "check.hpp"

static int rank;

// The destructor makes the last checkpoint durable.
static void save() {
    eddy::Checkpoint checkpoint(eddy_communicator(MPI_COMM_WORLD), "cpp-run", eddy::Settings().every_steps(2));
    std::vector<std::complex<float>> modes(3, {1.f * rank, 2});
    std::vector<int64_t> marks(3, -rank);
    std::vector<double> u(3 * 4, 0.5 + rank);
    checkpoint.add("modes", eddy::field(modes.data(), 3), eddy::Variable().box(6, 3 * rank));
    checkpoint.add("marks", eddy::field(marks.data(), 3), eddy::Variable().box(6, 3 * rank));
    auto place = eddy::Variable().box({6, 4}, {3 * rank, 0}).bound(eddy::absolute(0.01)).fill(-1).spacing(2, 3);
    checkpoint.add("u", eddy::field(u.data(), {3, 4}), place);
    checkpoint.set_real("viscosity", 1e-3);
    checkpoint.set_integer("seed", 42);
    checkpoint.set_text("case", "channel");
    for (int step = 1; step <= 2; step++) {
        if (checkpoint.due(step)) checkpoint.set_bytes("particles", std::vector<uint8_t>(5 * rank, 9));
        auto outcome = checkpoint.step(step, 0.25, eddy::field(modes.data(), 3), eddy::field(marks.data(), 3),
                                       eddy::field(u.data(), {3, 4}));
        CHECK(outcome == (step == 2 ? EDDY_SAVED : EDDY_NOT_DUE));
    }
}

static void restart_alone() {
    eddy::Checkpoint checkpoint("cpp-run", eddy::Settings().read_only());
    CHECK(checkpoint.restart().ranks == 2);
    auto info = checkpoint.variable_info("u");
    CHECK(info.global_shape[0] == 6 && info.spacing[1] == 3 && info.bound.value == 0.01);

    std::complex<float> modes[6];
    int64_t marks[6];
    checkpoint.add("modes", eddy::field(modes, 6));
    checkpoint.add("marks", eddy::field(marks, 6));
    CHECK(checkpoint.restart("step-2", eddy::field(modes, 6), eddy::field(marks, 6)).time == 0.25);
    CHECK(modes[2] == std::complex<float>(0, 2) && modes[3] == std::complex<float>(1, 2) && marks[5] == -1);
    CHECK(checkpoint.get_real("viscosity") == 1e-3 && checkpoint.get_integer("seed") == 42);
    CHECK(checkpoint.get_text("case") == "channel" && checkpoint.get_bytes("particles", 0).empty());
    CHECK(checkpoint.get_bytes("particles", 1) == std::vector<uint8_t>(5, 9));
    CHECK(throws(EDDY_NOT_FOUND, "absent", [&] { checkpoint.get_text("absent"); }));
}

// Every rank throws, and the directory is free again afterwards.
static void one_ranks_mistake_throws_on_all() {
    for (int attempt = 0; attempt < 2; attempt++) {
        CHECK(throws(EDDY_INVALID_ARGUMENT, "shape", [] {
            eddy::Checkpoint checkpoint(eddy_communicator(MPI_COMM_WORLD), "cpp-run", eddy::Settings().every_steps(1));
            float u[4] = {};
            checkpoint.add("u", eddy::field(u, 4), eddy::Variable().box(8, 4 * rank));
            checkpoint.step(3, 0, eddy::field(u, 4 - rank));
        }));
    }
}

// The rank must reach its handler, where a real solver would call MPI_Abort.
static void an_exception_on_one_rank_does_not_hang_it() {
    try {
        eddy::Checkpoint checkpoint(eddy_communicator(MPI_COMM_WORLD), "cpp-run");
        if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
        throw 1;
    } catch (int) {
        if (rank != 0) MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void forget_to_close() {
    auto *checkpoint =
        new eddy::Checkpoint(eddy_communicator(MPI_COMM_WORLD), "cpp-unclosed", eddy::Settings().every_steps(1));
    double value = rank;
    checkpoint->add("u", eddy::field(&value, 1), eddy::Variable().box(2, rank));
    checkpoint->step(1, 0, eddy::field(&value, 1));
}

int main(int argc, char **argv) {
    CHECK(throws(EDDY_MPI_ERROR, "not initialised",
                 [] { eddy::Checkpoint early(eddy_communicator(MPI_COMM_WORLD), "cpp-run"); }));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) {
        forget_to_close();
        return MPI_Finalize();
    }
    if (rank == 0) CHECK(system("rm -rf cpp-run") == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    save();
    restart_alone();
    MPI_Barrier(MPI_COMM_WORLD);
    one_ranks_mistake_throws_on_all();
    an_exception_on_one_rank_does_not_hang_it();
    MPI_Finalize();
}
