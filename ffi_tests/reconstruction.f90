! Reconstruction through the Fortran module, on a ghosted array that MPI ranks share, with floating-point traps set.
program reconstruction
  use, intrinsic :: ieee_arithmetic, only: ieee_is_nan
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi
  use checks
  implicit none
  integer, parameter :: n = 12
  real(real64), allocatable, target :: full(:, :, :, :), sparse(:, :, :, :), whole(:, :, :, :), copy(:, :, :, :)
  type(eddy_reconstructor) :: shared, alone
  type(eddy_reconstructor_setup) :: setup
  type(eddy_reconstructor_progress) :: progress
  type(eddy_reconstruction) :: how
  type(eddy_field) :: from, to
  integer :: rank, ranks, status, i, j, k

  call mpi_init(status)
  call mpi_comm_rank(mpi_comm_world, rank, status)
  call mpi_comm_size(mpi_comm_world, ranks, status)
  allocate (whole(n*ranks, n, n, 5), full(0:n + 1, 0:n + 1, 0:n + 1, 5))
  do concurrent(i=1:n*ranks, j=1:n, k=1:n)
    whole(i, j, k, :) = [1d0, 0d0, 0d0, 0d0, 1d0] + [0.4d0, 0.3d0, 0d0, 0d0, 0.5d0]*tanh(0.5d0*i + 0.2d0*j - 6)
  end do
  full = 99
  full(1:n, 1:n, 1:n, :) = whole(rank*n + 1:(rank + 1)*n, :, :, :)
  sparse = full
  copy = whole

  call ok(eddy_reconstructor_create(reconstructor=alone))
  from = eddy_array(whole)
  to = eddy_array(copy)
  call ok(eddy_sample(alone, from, to))
  call ok(eddy_reconstruct(alone, to, dt=0d0))
  call check(norm2(copy - whole) < 0.01*norm2(whole), 'the error')

  setup%start(1) = rank*n
  call ok(eddy_reconstructor_create_mpi(mpi_comm_world, setup, reconstructor=shared))
  from = eddy_array(full, halo=[1])
  to = eddy_array(sparse, halo=[1])
  call ok(eddy_sample(shared, from, to))
  call check(count(ieee_is_nan(sparse)) > 4*n**3, 'the sample')
  call ok(eddy_reconstruct(shared, to, dt=0d0))
  call check(maxval(abs(sparse(1:n, 1:n, 1:n, :) - copy(rank*n + 1:(rank + 1)*n, :, :, :))) < 1d-4, 'as on one rank')
  call check(count(sparse > 98) == count(full > 98), 'the ghost cells')

  call ok(eddy_reconstructor_train(shared, from, dt=0d0, seconds=0.05d0, progress=progress))
  call check(progress%steps > 0 .and. progress%snapshots == 1, 'the training')
  call ok(eddy_reconstructor_save_model(shared, 'reconstruction.safetensors'))
  call ok(eddy_reconstructor_load_model(alone, 'reconstruction.safetensors'))
  call fails(eddy_reconstructor_load_model(shared, 'no such model'), 'no such model')
  how%method = merge(77, EDDY_STEERED, rank == 0)
  call fails(eddy_reconstruct(shared, to, dt=0d0, how=how), '`method` is 77')

  call ok(eddy_reconstructor_destroy(shared))
  call ok(eddy_reconstructor_destroy(alone))
  deallocate (full, sparse, whole, copy)
  call mpi_finalize(status)
end program
