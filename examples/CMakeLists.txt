# cmake -S examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(eddypack_examples C CXX Fortran)

find_package(eddypack 0.1 REQUIRED)
find_package(MPI REQUIRED)

add_executable(ghosted_array ghosted_array.c)
target_link_libraries(ghosted_array eddypack::eddypack m)

# The CUDA driver alone is enough, so a wheel's or conda's nvcc serves as well as a whole toolkit.
find_program(NVCC NAMES "$ENV{NVCC}" nvcc)
get_filename_component(toolkit "${NVCC}/../.." ABSOLUTE)
find_path(CUDA_INCLUDE cuda.h HINTS "${toolkit}/include" "${toolkit}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include")
find_library(CUDA_DRIVER NAMES cuda libcuda.so.1 HINTS ENV LD_LIBRARY_PATH)
if(NVCC AND CUDA_INCLUDE AND CUDA_DRIVER)
  add_library(cuda_driver INTERFACE)
  target_include_directories(cuda_driver SYSTEM INTERFACE "${CUDA_INCLUDE}")
  target_link_libraries(cuda_driver INTERFACE "${CUDA_DRIVER}")
endif()
