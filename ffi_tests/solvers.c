// The solvers, the Godunov residual and the physics kernels, on several ranks.
#include <math.h>
#include <mpi.h>

#include "check.h"

enum { N = 8, CELLS = N * N * N };

static double at(const eddy_field *f, int c, int64_t x, int64_t y, int64_t z) {
    return ((const double *)f->data)[c * f->component_stride + x * f->strides[0] + y * f->strides[1] + z];
}

static eddy_field cube(const void *data, eddy_dtype dtype, int components) {
    return (eddy_field){.data = data, .dtype = dtype, .dimensions = 3, .shape = {N, N, N}, .components = components};
}

static void ranks_hold_their_parts_of_the_same_flow(int rank) {
    eddy_euler_setup setup = {.size = sizeof setup, .domain = {.shape = {N, N, N}}, .dtype = EDDY_F64, .step = 0.01};
    eddy_euler *alone, *shared;
    OK(eddy_euler_create(&setup, NULL, &alone));
    OK(eddy_euler_create_mpi(MPI_Comm_c2f(MPI_COMM_WORLD), &setup, NULL, &shared));
    FAILS(eddy_euler_step(shared), EDDY_INVALID_ARGUMENT, "no state");
    FAILS(eddy_euler_set_case(shared, rank == 1 ? 9 : 2), EDDY_INVALID_ARGUMENT, "on rank 1");
    FAILS(eddy_euler_set_octants(shared, (double[40]){0}), EDDY_UNPHYSICAL, "cell [0, 0, 0]");
    OK(eddy_euler_set_case(alone, 2));
    OK(eddy_euler_set_case(shared, 2));
    OK(eddy_euler_advance(alone, 0.02));
    OK(eddy_euler_step(shared));

    eddy_field whole, part;
    int64_t start[3], shape[3], steps;
    double time;
    OK(eddy_euler_conserved(shared, &part));
    OK(eddy_euler_restore(shared, &part, 1, 0.01));
    OK(eddy_euler_step(shared));
    OK(eddy_euler_clock(shared, &steps, &time));
    CHECK(steps == 2 && time == 0.02);
    OK(eddy_euler_region(shared, start, shape));
    OK(eddy_euler_primitive(alone, &whole));
    OK(eddy_euler_primitive(shared, &part));
    CHECK(start[0] == rank * N / 2 && shape[0] == N / 2 && part.shape[0] == N / 2 && part.components == 5);
    for (int i = 0; i < 5 * CELLS / 2; i++) {
        int c = i % 5, z = i / 5 % N, y = i / 5 / N % N, x = i / 5 / N / N;
        CHECK(at(&part, c, x, y, z) == at(&whole, c, start[0] + x, y, z));
    }
    OK(eddy_euler_set_primitive(shared, &part));
    OK(eddy_euler_destroy(shared));
    OK(eddy_euler_destroy(alone));
}

// At rest, the residual is the rate of change alone, and so is the later level's gradient.
static void a_resting_gas_has_no_flux_balance(void) {
    static double before[5][CELLS], after[5][CELLS], residual[5][CELLS], gradient[2][5][CELLS];
    for (int i = 0; i < CELLS; i++) before[0][i] = 1, after[0][i] = 1.5, before[4][i] = after[4][i] = 2;
    eddy_domain domain = {.shape = {N, N, N}, .boundaries = {EDDY_PERIODIC, EDDY_PERIODIC, EDDY_REFLECTING}};
    eddy_field levels[] = {cube(before, EDDY_F64, 5), cube(after, EDDY_F64, 5)}, weights = cube(residual, EDDY_F64, 5);
    eddy_field gradients[] = {cube(gradient[0], EDDY_F64, 5), cube(gradient[1], EDDY_F64, 5)};
    eddy_godunov *godunov;
    OK(eddy_godunov_create(&domain, 0.25, NULL, &godunov));
    FAILS(eddy_godunov_residuals(godunov, levels, 1, &weights), EDDY_INVALID_ARGUMENT, "two time levels");
    OK(eddy_godunov_residuals(godunov, levels, 2, &weights));
    OK(eddy_godunov_gradients(godunov, levels, 2, &weights, gradients));
    CHECK(residual[0][77] == 2 && residual[4][77] == 0 && gradient[1][0][77] == 8 && gradient[0][0][77] == -8);
    OK(eddy_godunov_destroy(godunov));
}

// u = sin z keeps its shape, and decays as exp(-nu t).
static void a_shear_wave_decays(void) {
    static float start[3][CELLS], vorticity[3][CELLS];
    const double dx = 2 * acos(-1) / N, decay = exp(-0.1);
    for (int i = 0; i < CELLS; i++) start[0][i] = (float)sin(i % N * dx);
    eddy_turbulence_setup setup = {.size = sizeof setup, .n = N, .viscosity = 0.1};
    eddy_field initial = cube(start, EDDY_F32, 3), curl = cube(vorticity, EDDY_F32, 3), velocity;
    eddy_turbulence *flow;
    eddy_turbulence_statistics statistics;
    double energies[20];
    OK(eddy_turbulence_create_from(&setup, &initial, NULL, &flow));
    OK(eddy_turbulence_step(flow));
    OK(eddy_turbulence_advance(flow, 1));
    OK(eddy_turbulence_measure(flow, &statistics));
    OK(eddy_turbulence_spectrum(flow, energies, 20));
    OK(eddy_turbulence_velocity(flow, &velocity));
    CHECK(statistics.time == 1 && fabs(energies[1] - decay * decay / 4) < 1e-6 && energies[19] == 0);

    eddy_stencil stencil = {
        .size = sizeof stencil, .order = 8, .periodic = {true, true, true}, .spacing = {dx, dx, dx}, .viscosity = 0.1};
    eddy_physics *physics;
    eddy_flow_statistics means;
    eddy_error_statistics errors[3];
    OK(eddy_physics_create(NULL, &physics));
    OK(eddy_derive(physics, EDDY_VORTICITY, &velocity, &stencil, &curl));
    FAILS(eddy_derive(physics, EDDY_DIVERGENCE, &velocity, NULL, &curl), EDDY_INVALID_ARGUMENT, "needs 1");
    OK(eddy_measure_flow(physics, &velocity, &stencil, &means));
    OK(eddy_compare(physics, &initial, &velocity, NULL, errors));
    CHECK(fabs(vorticity[1][0] - decay) < 1e-3 && fabs(means.dissipation / statistics.dissipation - 1) < 1e-3);
    CHECK(errors[0].cells == CELLS && fabs(errors[0].max_error - (1 - decay)) < 1e-6 && errors[2].max_error < 1e-6);
    OK(eddy_physics_destroy(physics));
    OK(eddy_turbulence_destroy(flow));

    setup.viscosity = 0, setup.reynolds = 5;
    OK(eddy_turbulence_create(&setup, NULL, &flow));
    OK(eddy_turbulence_measure(flow, &statistics));
    CHECK(fabs(statistics.re_lambda - 5) < 1e-6);
    OK(eddy_turbulence_destroy(flow));
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ranks_hold_their_parts_of_the_same_flow(rank);
    a_resting_gas_has_no_flux_balance();
    a_shear_wave_decays();
    return MPI_Finalize();
}
