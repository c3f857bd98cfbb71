// A pulse in a closed box, with its state in GPU memory, on slabs with ghost cells. It restarts by itself from the
// latest checkpoint, on any number of ranks. It uses CUDA's driver API; cudaMalloc and a cudaStream_t serve as well.
//
//     mpirun -n 4 wave DIRECTORY STEPS [RELATIVE_BOUND]
#include <cuda.h>
#include <eddypack_mpi.h>

#include <cinttypes>
#include <cmath>
#include <cstring>
#include <eddypack.hpp>

constexpr int N = 24, ROW = N + 2, PLANE = ROW * ROW;

static void cuda(CUresult status) {
    if (status != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(status));
}

struct Slab {
    int rank, ranks, first, planes;
    CUstream stream;
    CUfunction kernel;

    Slab() {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
        first = rank * N / ranks;
        planes = (rank + 1) * N / ranks - first;
        if (ranks > N) throw std::runtime_error("there are more ranks than planes");

        int gpus;
        CUcontext context;
        CUmodule module;
        eddy::check(eddy_device_count(&gpus));
        cuda(cuDevicePrimaryCtxRetain(&context, rank % gpus));
        cuda(cuCtxSetCurrent(context));
        cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
        cuda(cuModuleLoad(&module, WAVE_FATBIN));
        cuda(cuModuleGetFunction(&kernel, module, "advance"));
    }

    std::vector<float> pulse() const {
        std::vector<float> values((planes + 2) * PLANE);
        for (int cell = 0; cell < planes * N * N; cell++) {
            int x = cell / (N * N), y = cell / N % N, z = cell % N;
            float distance = std::hypot(std::hypot(first + x - 9.f, y - 12.f), z - 14.f);
            values[(x + 1) * PLANE + (y + 1) * ROW + z + 1] = std::exp(-distance * distance / 18);
        }
        return values;
    }

    // Sends a plane one way, and receives a ghost plane from the other.
    void shift(float *values, int plane, int ghost_plane, int direction) const {
        auto neighbour = [&](int other) { return other >= 0 && other < ranks ? other : MPI_PROC_NULL; };
        std::vector<float> sent(PLANE), received(PLANE);
        eddy::check(eddy_copy(sent.data(), values + plane * PLANE, PLANE * sizeof(float), stream));
        MPI_Sendrecv(sent.data(), PLANE, MPI_FLOAT, neighbour(rank + direction), 0, received.data(), PLANE, MPI_FLOAT,
                     neighbour(rank - direction), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        eddy::check(eddy_copy(values + ghost_plane * PLANE, received.data(), PLANE * sizeof(float), stream));
    }

    void advance(float *now, float *before) {
        shift(now, planes, 0, 1);
        shift(now, 1, planes + 1, -1);
        int n = N;
        void *arguments[] = {&now, &before, &planes, &n};
        cuda(cuLaunchKernel(kernel, (planes * N * N + 255) / 256, 1, 1, 256, 1, 1, 0, stream, arguments, nullptr));
    }

    // The checksum is of the values' bits, and does not depend on the number of ranks.
    void report(const std::vector<float> &values) const {
        float peak = 0;
        uint32_t checksum = 0, bits;
        for (int i = PLANE; i < (planes + 1) * PLANE; i++) {
            peak = std::max(peak, values[i]);
            std::memcpy(&bits, &values[i], sizeof bits);
            checksum += bits;
        }
        MPI_Allreduce(MPI_IN_PLACE, &peak, 1, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
        MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) std::printf("peak %.6f, checksum %08" PRIX32 "\n", peak, checksum);
    }
};

static void run(const char *directory, int steps, const eddy::Options &bound) {
    Slab slab;
    eddy::DeviceArray<float> now(slab.pulse()), before(slab.pulse());
    auto view = [&](eddy::DeviceArray<float> &array) { return eddy::field(array.data(), {slab.planes, N, N}).halo(1); };

    eddy::Checkpoint checkpoint(eddy_communicator(MPI_COMM_WORLD), directory, eddy::Settings().every_steps(10).keep(3),
                                eddy::Execution().cuda_stream(slab.stream));
    auto place = eddy::Variable().box({N, N, N}, {slab.first, 0, 0}).bound(bound);
    checkpoint.add("pressure", view(now), place);
    checkpoint.add("pressure_before", view(before), place);
    auto restart = checkpoint.restart(view(now), view(before));
    if (slab.rank == 0 && restart.found) std::printf("restarted from step %" PRId64 "\n", restart.step);

    for (int64_t step = restart.step + 1; step <= steps; step++) {
        slab.advance(now.data(), before.data());
        std::swap(now, before);
        if (checkpoint.step(step, 0.5 * step, view(now), view(before)) == EDDY_OUT_OF_TIME) break;
    }
    checkpoint.close();
    slab.report(now.to_host(slab.stream));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    try {
        if (argc < 3) throw std::runtime_error("usage: wave DIRECTORY STEPS [RELATIVE_BOUND]");
        run(argv[1], std::stoi(argv[2]), argc > 3 ? eddy::relative(std::stod(argv[3])) : eddy::lossless());
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
}
