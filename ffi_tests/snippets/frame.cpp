// What the manual's C++ snippets take for granted.
#include <eddypack_mpi.h>

#include <eddypack.hpp>

void advance();
eddy::Field<double> view(double *array);

void snippet(MPI_Comm comm, void *stream) {
    int64_t nx, ny, nz, gx, gy, gz, i0, j0, k0, last_step;
    double time, *u, *p;
    {
        // SNIPPET
    }
}
