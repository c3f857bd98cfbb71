// A host that has its own CUDA context, stream and memory.
#include <cuda.h>

#include "fields.h"

#define CUDA(call) CHECK((call) == CUDA_SUCCESS)

static float values[CELLS], expected[CELLS], decoded[CELLS];
static char host_stream[CAPACITY], copied[CAPACITY];

int main(void) {
    CUcontext context, current;
    CUstream cuda_stream;
    CUdeviceptr device, managed;
    float *pinned;
    if (cuInit(0) != CUDA_SUCCESS) return puts("skipped: the driver sees no GPU"), SKIPPED;
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuStreamCreate(&cuda_stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuMemAlloc(&device, sizeof values));
    CUDA(cuMemAllocManaged(&managed, sizeof values, CU_MEM_ATTACH_GLOBAL));
    CUDA(cuMemAllocHost((void **)&pinned, sizeof values));
    fill_waves(values, 1);
    fill_waves(pinned, 1);

    eddy_compressor *compressor;
    eddy_options options = within(EDDY_ABSOLUTE, 1e-3);
    eddy_field field = describe(values, 1), output = describe(expected, 1);
    size_t bytes, length;
    OK(eddy_compressor_create(NULL, &compressor));
    OK(eddy_compressor_set_stream(compressor, cuda_stream));
    OK(eddy_compress(compressor, &field, &options, host_stream, CAPACITY, &bytes));
    OK(eddy_decompress(compressor, host_stream, bytes, &output));

    // Nothing waits for this copy but the order of the stream.
    void *device_stream;
    OK(eddy_device_allocate(EDDY_CURRENT_DEVICE, CAPACITY, &device_stream));
    CUDA(cuMemcpyHtoDAsync(device, pinned, sizeof values, cuda_stream));
    field.data = (void *)device;
    OK(eddy_compress(compressor, &field, &options, device_stream, CAPACITY, &length));
    OK(eddy_copy(copied, device_stream, length, cuda_stream));
    CHECK(length == bytes && !memcmp(copied, host_stream, bytes));

    eddy_info info = {.size = sizeof info};
    OK(eddy_read_info(device_stream, CAPACITY, &info));
    CHECK(info.stream_bytes == (int64_t)bytes);
    OK(eddy_verify(compressor, device_stream, bytes));
    output.data = (void *)managed;
    OK(eddy_decompress(compressor, device_stream, bytes, &output));
    CHECK(!memcmp((void *)managed, expected, sizeof expected));
    output.data = decoded;
    OK(eddy_decompress(compressor, device_stream, bytes, &output));
    CHECK(!memcmp(decoded, expected, sizeof expected));

    void *untouched = NULL;
    FAILS(eddy_device_allocate(0, (size_t)1 << 45, &untouched), EDDY_OUT_OF_MEMORY, "GPU memory");
    FAILS(eddy_device_allocate(99, 1, &untouched), EDDY_INVALID_ARGUMENT, "no GPU 99");
    CHECK(untouched == NULL);
    field.shape[0] *= 1000;
    FAILS(eddy_compress(compressor, &field, &options, copied, CAPACITY, &length), EDDY_INVALID_ARGUMENT, "runs past");

    OK(eddy_device_free(device_stream));
    FAILS(eddy_device_free(device_stream), EDDY_INVALID_ARGUMENT, "freed already");
    OK(eddy_compressor_destroy(compressor));
    CUDA(cuCtxGetCurrent(&current));
    CHECK(current == context);
}
