// A small field that the C tests share.
#ifndef FIELDS_H
#define FIELDS_H

#include <math.h>

#include "check.h"

enum { NX = 13, NY = 34, NZ = 37, CELLS = NX * NY * NZ, CAPACITY = 3 * CELLS * sizeof(float) };

// Each component lies from 1 to 3.
static inline float wave(int component, int cell) {
    int x = cell / (NY * NZ), y = cell / NZ % NY, z = cell % NZ;
    return 2.0f + sinf(0.2f * x + 0.1f * y + 0.15f * z + component);
}

static inline void fill_waves(float *values, int components) {
    for (int i = 0; i < components * CELLS; i++) values[i] = wave(i / CELLS, i % CELLS);
}

static inline eddy_field describe(const float *values, int components) {
    return (eddy_field){
        .data = values, .dtype = EDDY_F32, .dimensions = 3, .shape = {NX, NY, NZ}, .components = components};
}

static inline eddy_options within(eddy_bound_kind kind, double value) {
    return (eddy_options){.size = sizeof(eddy_options), .bound = {kind, value}};
}

#endif
