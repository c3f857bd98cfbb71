# cmake -S examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(eddypack_examples C CXX Fortran)

find_package(eddypack 0.1 REQUIRED COMPONENTS MPI)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED)

add_executable(ghosted_array ghosted_array.c)
target_link_libraries(ghosted_array eddypack::eddypack m)

add_executable(advection advection.f90)
target_link_libraries(advection eddypack::fortran MPI::MPI_Fortran)

add_executable(reconstruct_in_situ reconstruct_in_situ.c)
target_link_libraries(reconstruct_in_situ eddypack::eddypack MPI::MPI_C m)

add_executable(in_situ_training in_situ_training.c)
target_link_libraries(in_situ_training eddypack::eddypack MPI::MPI_C)

# The CUDA driver alone is enough, so a wheel's or conda's nvcc serves as well as a whole toolkit.
find_program(NVCC NAMES "$ENV{NVCC}" nvcc)
get_filename_component(toolkit "${NVCC}/../.." ABSOLUTE)
find_path(CUDA_INCLUDE cuda.h HINTS "${toolkit}/include" "${toolkit}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include")
find_library(CUDA_DRIVER NAMES cuda libcuda.so.1 HINTS ENV LD_LIBRARY_PATH)
if(NVCC AND CUDA_INCLUDE AND CUDA_DRIVER)
  add_library(cuda_driver INTERFACE)
  target_include_directories(cuda_driver SYSTEM INTERFACE "${CUDA_INCLUDE}")
  target_link_libraries(cuda_driver INTERFACE "${CUDA_DRIVER}")

  add_custom_command(OUTPUT wave.fatbin DEPENDS wave.cu VERBATIM COMMAND
    "${NVCC}" -fatbin -arch=sm_80 "${CMAKE_CURRENT_SOURCE_DIR}/wave.cu" -o wave.fatbin)
  add_executable(wave wave.cpp wave.fatbin)
  target_compile_definitions(wave PRIVATE WAVE_FATBIN="${CMAKE_CURRENT_BINARY_DIR}/wave.fatbin")
  target_link_libraries(wave eddypack::eddypack MPI::MPI_CXX cuda_driver)
else()
  message(STATUS "Leaving out the example wave, which needs nvcc and a CUDA driver")
endif()
