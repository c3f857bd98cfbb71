// The kernel of wave.cpp: one leapfrog step of the wave equation, on a slab of n x n planes with one ghost cell all
// round. The next time level overwrites the one before.
extern "C" __global__ void advance(const float *now, float *before, int planes, int n) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x, row = n + 2, plane = row * row;
    if (cell >= planes * n * n) return;
    int i = (cell / (n * n) + 1) * plane + (cell / n % n + 1) * row + cell % n + 1;
    float around = now[i - plane] + now[i + plane] + now[i - row] + now[i + row] + now[i - 1] + now[i + 1];
    before[i] = 2 * now[i] - before[i] + 0.25f * (around - 6 * now[i]);
}
