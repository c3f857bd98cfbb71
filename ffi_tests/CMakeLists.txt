# C, C++ and Fortran programs, built against an installed eddypack as a user would. scripts/test.sh runs them.
cmake_minimum_required(VERSION 3.18)
project(eddypack_ffi_tests C CXX Fortran)
enable_testing()

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 11)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Werror>")
if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
  string(APPEND CMAKE_Fortran_FLAGS " -std=f2008 -Wall -Werror -frecursive -fcheck=bounds,pointer")
  string(APPEND CMAKE_Fortran_FLAGS " -ffpe-trap=invalid,zero,overflow")
  # Optimised, since that is when a compiler assumes that a call leaves an array alone.
  set_source_files_properties(checkpoints.f90 streams.f90 PROPERTIES COMPILE_OPTIONS "-O2;-Wno-maybe-uninitialized")
endif()

find_package(eddypack 0.1 REQUIRED COMPONENTS MPI)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED)
find_package(Threads REQUIRED)
add_subdirectory(../examples examples)

add_library(checks checks.f90)
target_link_libraries(checks PUBLIC eddypack::fortran)

function(program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} ${ARGN} m Threads::Threads)
endfunction()

function(test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

function(gpu_test name)
  if(TARGET cuda_driver)
    test(${name} ${ARGN})
  elseif(DEFINED ENV{EDDYPACK_REQUIRE_GPU})
    message(FATAL_ERROR "EDDYPACK_REQUIRE_GPU is set, but nvcc, cuda.h or the driver is missing")
  else()
    test(${name} sh -c "echo skipped: no CUDA driver or no nvcc && exit 77")
  endif()
endfunction()

program(streams_c streams.c eddypack::eddypack)
program(streams_static streams.c eddypack::static)
program(streams_cpp streams.cpp eddypack::eddypack)
program(streams_fortran streams.f90 checks)
foreach(name streams_c streams_static streams_cpp streams_fortran)
  test(${name} ${name})
endforeach()

set(mpirun "${MPIEXEC_EXECUTABLE}" "${MPIEXEC_NUMPROC_FLAG}")
program(checkpoints_cpp checkpoints.cpp eddypack::eddypack MPI::MPI_CXX)
program(checkpoints_fortran checkpoints.f90 checks MPI::MPI_Fortran)
program(solvers solvers.c eddypack::eddypack MPI::MPI_C)
program(flat_memory flat_memory.c eddypack::eddypack MPI::MPI_C ${CMAKE_DL_LIBS})
test(checkpoints_cpp ${mpirun} 2 ./checkpoints_cpp)
test(checkpoints_fortran ${mpirun} 3 ./checkpoints_fortran)
test(unclosed ${mpirun} 2 ./checkpoints_cpp unclosed)
set_tests_properties(unclosed PROPERTIES PASS_REGULAR_EXPRESSION "step-1.partial was not committed")
test(solvers ${mpirun} 2 ./solvers)
test(flat_memory ${mpirun} 1 ./flat_memory host)
gpu_test(flat_device_memory ${mpirun} 1 ./flat_memory device)
# Under a simulator, the other tests look for races; here that would take minutes.
set_tests_properties(flat_device_memory PROPERTIES ENVIRONMENT "PTXSIM_RACES=0;PTXSIM_THREADS=1")

set(restarts bash "${CMAKE_CURRENT_SOURCE_DIR}/restarts.sh" "${eddypack_EXECUTABLE}")
test(example_fortran ${restarts} examples/advection ${mpirun})
gpu_test(example_cpp ${restarts} examples/wave ${mpirun})
test(temporaries bash "${CMAKE_CURRENT_SOURCE_DIR}/temporaries.sh" "${CMAKE_Fortran_COMPILER}" -Ieddypack_modules)

program(reconstruction reconstruction.f90 checks MPI::MPI_Fortran)
test(reconstruction ${mpirun} 2 ./reconstruction)
test(reconstruct_in_situ ${mpirun} 2 examples/reconstruct_in_situ 16)
# The simulator would take minutes over this.
set_tests_properties(reconstruct_in_situ PROPERTIES ENVIRONMENT PTXSIM_DEVICES=0)

program(training training.f90 checks)
test(training training)
test(in_situ_training ${MPIEXEC_EXECUTABLE} --oversubscribe -n 2 examples/in_situ_training 10)

if(TARGET cuda_driver)
  program(device device.c eddypack::eddypack cuda_driver)
endif()
gpu_test(device device)

get_filename_component(prefix "${eddypack_EXECUTABLE}/../.." ABSOLUTE)
if(NVCC)
  get_filename_component(toolkit "${NVCC}/../.." ABSOLUTE)
  add_custom_command(OUTPUT cuda_runtime DEPENDS cuda_runtime.cu VERBATIM COMMAND
    "${NVCC}" -arch=sm_80 "${CMAKE_CURRENT_SOURCE_DIR}/cuda_runtime.cu" -o cuda_runtime
    "-I${prefix}/include" "-L${prefix}/lib" "-L${toolkit}/lib" -Xlinker "-rpath,${prefix}/lib" -leddypack)
  add_custom_target(cuda_runtime_host ALL DEPENDS cuda_runtime)
endif()
gpu_test(cuda_runtime ./cuda_runtime)

test(installation bash "${CMAKE_CURRENT_SOURCE_DIR}/installation.sh" "${prefix}")
