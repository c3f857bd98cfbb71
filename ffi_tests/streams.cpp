// Streams through the C++ header.
#include <cmath>

#include "check.hpp"

int main() {
    const size_t nx = 20, ny = 33, cells = (nx + 2) * (ny + 2);
    std::vector<double> values(2 * cells), decoded(2 * nx * ny);
    for (size_t i = 0; i < values.size(); i++) values[i] = std::sin(0.1 * (i / (ny + 2)) + 0.2 * (i % (ny + 2)));
    const double *first = values.data();

    eddy::Compressor original(eddy::Execution().threads(1));
    eddy::Compressor compressor = std::move(original);
    const auto field = eddy::field(first, {nx, ny}).halo(1).components(2);
    const auto stream = compressor.compress(field, eddy::absolute(1e-4).fill(-9).name("a"));
    compressor.verify(stream);
    compressor.decompress(stream, eddy::field(decoded.data(), {nx, ny}).fortran_order().components(2));
    for (size_t i = 0; i < decoded.size(); i++) {
        size_t component = i / (nx * ny), x = i % nx, y = i / nx % ny;
        CHECK(std::fabs(decoded[i] - values[component * cells + (x + 1) * (ny + 2) + y + 1]) <= 1e-4);
    }
    CHECK(eddy::read_info(stream).fill == -9 && eddy::read_info(stream).components == 2);

    auto apart = eddy::Field<const double>({first, first + cells}, {nx, ny}).halos({1, 1}).strides({ny + 2, 1});
    CHECK(compressor.compress(apart, eddy::absolute(1e-4).fill(-9).name("b")) == stream);

    double part[2][3][5];
    auto small = eddy::field(&part[0][0][0], {3, 5}).components(2);
    compressor.decompress(stream, {4, 7}, small);
    CHECK(part[1][2][4] == decoded[nx * ny + 11 * nx + 6]);
    compressor.preview(stream, 8, small);
    CHECK(part[1][2][4] == decoded[nx * ny + 32 * nx + 16]);

    char tiny[8];
    CHECK(throws(EDDY_BUFFER_TOO_SMALL, "bytes", [&] { compressor.compress(field, eddy::lossless(), tiny, 8); }));
    CHECK(throws(EDDY_INVALID_ARGUMENT, "negative", [&] { compressor.compress(field, eddy::relative(-1)); }));
    CHECK(throws(EDDY_INVALID_ARGUMENT, "axes", [&] { compressor.decompress(stream, {1, 2, 3}, small); }));
    CHECK(throws(EDDY_INVALID_ARGUMENT, "null", [&] { original.verify(stream); }));
    CHECK(throws(EDDY_CORRUPT, "truncated", [&] { compressor.verify({stream.data(), stream.size() - 1}); }));

    int32_t gpus;
    if (eddy_device_count(&gpus) == EDDY_OK) {
        eddy::DeviceArray<double> on_device(values);
        auto there = eddy::field(on_device.data(), {nx, ny}).halo(1).components(2);
        CHECK(compressor.compress(there, eddy::absolute(1e-4).fill(-9).name("c")) == stream);
        CHECK(on_device.to_host() == values);
    } else {
        printf("skipped device memory: %s\n", eddy_last_error());
    }
}
