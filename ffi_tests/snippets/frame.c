// What the manual's C snippets take for granted.
#include <eddypack_mpi.h>
#include <stdlib.h>

void check(eddy_status status);
double *advance();

void snippet(MPI_Comm comm) {
    int64_t nx, ny, nz, NX, NY, NZ, gx, gy, gz, x0, y0, z0, i0, j0, k0, steps, last_step;
    double time, *u, *now, *pressure;
    eddy_field velocity, state, sparse;
    eddy_trainer *trainer;
    eddy_model *model;
    {
        // SNIPPET
    }
}
