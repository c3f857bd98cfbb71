// Products of f32 values on the tensor cores. Three TF32 products together have nearly the precision of f32.
#pragma once

// A value, and what the tensor cores drop of it.
struct Split {
    unsigned whole, rest;

    Split() = default;
    __device__ Split(float x)
        : whole(__float_as_uint(x)), rest(__float_as_uint(x - __uint_as_float(whole & 0xffffe000))) {}
};

// Adds a 16 x 8 by 8 x 8 product. Lane 4 g + t has two entries of rows g and g + 8, the matching two of column g, and
// the sums of those rows in columns 2 t and 2 t + 1.
__device__ __forceinline__ void multiply_add(float (&sums)[4], const Split *upper, const Split *lower,
                                             const Split *column) {
    const auto add = [&](unsigned Split::*left, unsigned Split::*right) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(upper[0].*left), "r"(lower[0].*left), "r"(upper[1].*left), "r"(lower[1].*left), "r"(column[0].*right),
              "r"(column[1].*right));
    };
    add(&Split::rest, &Split::whole);
    add(&Split::whole, &Split::rest);
    add(&Split::whole, &Split::whole);
}
